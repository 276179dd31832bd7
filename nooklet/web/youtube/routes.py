"""The lane's routes, put together."""

from typing import get_args

from quart import Blueprint

from nooklet.web.youtube import downloads, media, migration, preview, sources, transcripts, videos
from nooklet.youtube.facts import Kind

api = Blueprint("youtube", __name__, url_prefix="/api")

api.register_blueprint(sources.routes, url_prefix="/youtube/sources")
for kind in get_args(Kind):
    api.register_blueprint(
        sources.routes, name=f"{kind}_sources", url_prefix=f"/{kind}s", url_defaults={"kind": kind}
    )
api.register_blueprint(downloads.routes)
api.register_blueprint(media.routes)
api.register_blueprint(migration.routes)
api.register_blueprint(preview.routes)
api.register_blueprint(transcripts.routes)
api.register_blueprint(videos.routes)
