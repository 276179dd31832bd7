"""The blueprint that puts the YouTube routes together under `/api`."""

from typing import get_args

from quart import Blueprint

from nooklet.web.youtube import admin, downloads, media, sources, videos
from nooklet.youtube.models import SourceKind

api = Blueprint("youtube", __name__, url_prefix="/api")

api.register_blueprint(sources.routes, url_prefix="/youtube/sources")
for kind in get_args(SourceKind):
    api.register_blueprint(
        sources.routes, name=f"{kind}_sources", url_prefix=f"/{kind}s", url_defaults={"kind": kind}
    )
api.register_blueprint(downloads.routes)
api.register_blueprint(media.routes)
api.register_blueprint(admin.migration_routes)
api.register_blueprint(sources.preview_routes)
api.register_blueprint(videos.transcript_routes)
api.register_blueprint(videos.routes)
