"""The Quart application: its extensions, its guards and its routes."""

from quart_trio import QuartTrio

from nooklet.actors.tree import Tree
from nooklet.web import access, hardening, links, metrics
from nooklet.web.activity import routes as activity
from nooklet.web.activity.feed import Feed
from nooklet.web.api import (
    accounts,
    catalogue,
    checklist,
    cleanup,
    description,
    destinations,
    downloads,
    health,
    indexers,
    keys,
    media_servers,
    mylar,
    notifications,
    preferences,
    profiles,
    quarantine,
    replies,
    reviews,
    scans,
    servers,
    storage,
    system,
    users,
    youtube_tools,
)
from nooklet.web.library import routes as library
from nooklet.web.library.refreshing import TitleRefresher
from nooklet.web.pages import routes as pages
from nooklet.web.requests import blocklist, files, holdings, releases
from nooklet.web.requests import routes as requests
from nooklet.web.sabnzbd import routes as sabnzbd
from nooklet.web.youtube import news as youtube_news
from nooklet.web.youtube import routes as youtube

BLUEPRINTS = [
    accounts.routes,
    keys.routes,
    links.routes,
    users.routes,
    activity.routes,
    downloads.routes,
    catalogue.routes,
    checklist.routes,
    cleanup.routes,
    destinations.routes,
    health.routes,
    indexers.routes,
    library.routes,
    media_servers.routes,
    mylar.routes,
    metrics.routes,
    notifications.routes,
    preferences.routes,
    profiles.routes,
    quarantine.routes,
    reviews.routes,
    scans.routes,
    blocklist.routes,
    files.routes,
    holdings.routes,
    releases.routes,
    requests.routes,
    servers.routes,
    storage.routes,
    system.routes,
    youtube_tools.routes,
    youtube.api,
    youtube_news.routes,
    sabnzbd.routes,
    pages.routes,
]


def create_app(tree: Tree, feed: Feed) -> QuartTrio:
    app = QuartTrio("nooklet.web")
    app.extensions.update(nooklet=tree, feed=feed, refresher=TitleRefresher(tree))
    app.config.update(BODY_TIMEOUT=300, SEND_FILE_MAX_AGE_DEFAULT=0)  # no stale script after an upgrade
    hardening.install(app)
    description.install(app)
    replies.install(app)
    access.install(app)
    for blueprint in BLUEPRINTS:
        app.register_blueprint(blueprint)
    return app
