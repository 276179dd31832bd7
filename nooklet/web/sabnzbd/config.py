"""The SABnzbd modes about settings: the configuration, categories, scripts and the speed limit.

Clients read these before they trust a download client.
"""

import re

from nooklet.actors.application import Application
from nooklet.runtime.database import Transaction
from nooklet.store import audit, config, downloads
from nooklet.usenet.filenames import safe_name
from nooklet.web.sabnzbd.protocol import NO_CATEGORY, UNITS, ApiCall, InvalidCall, Reply, with_unit

DEFAULT_PRIORITY = -100
REPAIR_UNPACK_DELETE = "3"
_SPEED_LIMIT = re.compile(r"(\d{1,12}(?:\.\d+)?) *(?:(%)|([KMG])(?:I?B(?:/S)?)?)?")
_MIN_SPEED, _MAX_SPEED = 1 << 10, 1 << 40
_RECENT = 100  # the downloads from which the line's speed is estimated


def category_names(call: ApiCall) -> list[str]:
    return [NO_CATEGORY, *call.app.settings.preferences.categories]


async def get_categories(call: ApiCall) -> Reply:
    return {"categories": category_names(call)}


async def get_scripts(call: ApiCall) -> Reply:
    return {"scripts": ["None"]}


async def get_config(call: ApiCall) -> Reply:
    section, keyword = call.text("section"), call.text("keyword")
    misc, named = _misc(call), [_category(name, order) for order, name in enumerate(category_names(call))]
    if section and keyword:
        misc = {name: value for name, value in misc.items() if name == keyword}
        named = [category for category in named if category["name"].lower() == keyword.lower()]
    config = {"misc": misc, "categories": named, "sorters": [], "servers": []}
    return {"config": {name: values for name, values in config.items() if section in ("", name)}}


def _misc(call: ApiCall) -> Reply:
    settings = call.app.settings
    return {
        "api_key": call.text("apikey"),  # Mylar saves this as its key
        "complete_dir": str(settings.finished_dir),
        "download_dir": str(settings.work_dir),
        "pre_check": False,
        "enable_tv_sorting": False,
        "enable_movie_sorting": False,
        "enable_date_sorting": False,
        "tv_categories": [],
        "movie_categories": [],
        "date_categories": [],
        "history_retention": f"{settings.preferences.history_days}d",
        "history_retention_option": "days-delete",
        "history_retention_number": settings.preferences.history_days,
    }


def _category(name: str, order: int) -> Reply:
    return {
        "name": name,
        "order": order,
        "dir": "" if name == NO_CATEGORY else safe_name(name),
        "priority": 0 if name == NO_CATEGORY else DEFAULT_PRIORITY,
        "pp": REPAIR_UNPACK_DELETE,
        "script": "None",
    }


async def speed_limit_fields(app: Application) -> Reply:
    """Return the speed limit as the queue's reply has it: a percentage, and bytes a second."""
    limit = app.settings.preferences.speed_limit
    line = await _line_speed(app) if limit else 0
    percent = max(1, min(round(100 * limit / line), 100)) if line else 100
    return {"speedlimit": str(percent), "speedlimit_abs": str(limit)}


async def set_speed_limit(call: ApiCall) -> Reply:
    if not call.caller.is_admin:
        raise InvalidCall("Only an administrator may change the speed limit.")
    limit = await _parse_speed_limit(call.text("value").strip().upper() or "0", call.app)
    shown = with_unit(limit, "B/s") if limit else "none"

    def commit(tx: Transaction) -> None:
        config.change_preferences(tx, speed_limit=limit)
        audit.record(tx, call.caller.user_id, "speed_limit.changed", shown)

    await call.app.configuration.change(commit)
    return {"status": True}


async def _parse_speed_limit(value: str, app: Application) -> int:
    """Convert a rate, or a percentage of the line's speed, to bytes a second. 0 is no limit."""
    if not (found := _SPEED_LIMIT.fullmatch(value)):
        raise InvalidCall("The speed limit must be a rate such as 400K or 5M, a percentage, or 0 for none.")
    number, percent_sign, unit = float(found[1]), found[2], found[3] or ""
    is_percentage = percent_sign or (not unit and number <= 100)
    if number == 0 or (is_percentage and number >= 100):
        return 0
    scale = await _line_speed(app) / 100 if is_percentage else 1024 ** UNITS.index(unit)
    if not scale:
        raise InvalidCall(
            "The line's speed is not known before the first download, so give a rate such as 5M."
        )
    return max(_MIN_SPEED, min(round(number * scale), _MAX_SPEED))


async def _line_speed(app: Application) -> float:
    """Estimate the line's speed as the best average of a recent download, or 0 if there is none."""
    everyones = downloads.HistoryFilter(None)
    recent = await app.database.read(lambda db: downloads.history(db, everyones, limit=_RECENT))
    speeds = (each.fetched_bytes / each.transfer_seconds for each in recent if each.transfer_seconds)
    return max(speeds, default=0)
