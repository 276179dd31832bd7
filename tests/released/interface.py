"""What a program can rely on, as JSON Schema: each entry has what it takes, and what it gives."""

import dataclasses
import inspect
import json
import re
from unittest import mock

import click
import msgspec
import trio
from click.testing import CliRunner

from nooklet.cli import commands, runner
from nooklet.library.cleanup.remover import RemovalReceipt
from nooklet.library.importing.plans import ImportPlan
from nooklet.library.quarantine import QuarantineReceipt
from nooklet.releases.names import parse_name
from nooklet.releases.plans.model import RequestPlan
from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.settings import load_settings
from nooklet.store.downloads import FileSelection, ImportFolders, ImportTarget
from nooklet.usenet.manifest import Manifest
from nooklet.usenet.placement.plan import PlacementPlan
from nooklet.usenet.postprocessing.steps import DeliveryPlan
from nooklet.usenet.transfer.posted_file import JournalCheckpoint
from nooklet.web.activity.models import Snapshot, Update
from nooklet.web.api.cleanup import CleanupState
from nooklet.web.api.health import HealthReport
from nooklet.web.api.system import System
from nooklet.web.library import LibraryNews
from nooklet.web.sabnzbd import routes
from nooklet.web.server import create_app
from nooklet.web.youtube.downloads import YouTubeNews
from tests.support.web import serving
from tests.support.world import API_KEY, TIMEOUT

FEEDS = {
    "/ws/activity": {"snapshot": Snapshot, "update": Update},
    "/ws/cleanup": {"news": CleanupState},
    "/ws/health": {"news": HealthReport},
    "/ws/library": {"news": LibraryNews},
    "/ws/system": {"news": System},
    "/ws/youtube": {"news": YouTubeNews},
}
# Today's code takes these from the disk, so they are held as inputs are, whether or not a fixture has one.
STORED = {
    "import plan": ImportPlan,
    "request plan": RequestPlan,
    "placement plan": PlacementPlan,
    "delivery plan": DeliveryPlan,
    "manifest": Manifest,
    "journal checkpoint": JournalCheckpoint,
    "review question": ImportQuestion,
    "review answer": ImportAnswer,
    "binding": ImportTarget,
    "choice": FileSelection,
    "destination": ImportFolders,
    "quarantine receipt": QuarantineReceipt,
    "removal receipt": RemovalReceipt,
}
FUNCTIONS = {"nooklet.releases.names.parse_name": parse_name}
_PROSE = ("title", "description")


class Noting(dict):
    """Remembers which keys were asked for."""

    def __init__(self, values, asked):
        super().__init__(values)
        self.asked = asked

    def get(self, key, default=None):
        self.asked.add(key)
        return super().get(key, default)


async def describe(world):
    async with serving(world) as site:
        openapi = (await site.admin.get("/api/openapi.json")).json()
        entries = _routes(openapi) | _other_routes(site) | await _sabnzbd(world, site) | await _metrics(site)
    schemas = openapi["components"]["schemas"]
    for path, models in FEEDS.items():
        messages = {name: _model(model, "feed", schemas) for name, model in models.items()}
        entries[f"websocket {path}"]["gives"] = _object(messages)
    for name, model in STORED.items():
        entries[f"stored {name}"] = {"takes": _model(model, name, schemas)}
    entries |= _commands() | _variables() | _functions()
    return json.loads(json.dumps({"entries": entries, "schemas": _without_prose(schemas)}))


def _object(properties, required=()):
    return {"type": "object", "properties": properties, "required": list(required)}


def _model(model, family, schemas):
    [schema], found = msgspec.json.schema_components([model], ref_template=f"#/{family} {{name}}")
    schemas |= {f"{family} {name}": each for name, each in found.items()}
    return schema


def _without_prose(value):
    if isinstance(value, dict):  # a field of such a name has a schema, and not a text
        kept = (key for key in value if not (key in _PROSE and isinstance(value[key], str)))
        return {key: _without_prose(value[key]) for key in kept}
    return [_without_prose(each) for each in value] if isinstance(value, list) else value


def _shape(value):
    """The schema of a reply that has no model."""
    match value:
        case dict():
            return _object({key: _shape(each) for key, each in value.items()})
        case [first, *_]:
            return {"type": "array", "items": _shape(first)}
    names = {
        list: "array",
        str: "string",
        bool: "boolean",
        int: "integer",
        float: "number",
        type(None): "null",
    }
    return {"type": names[type(value)]}


def _routes(openapi):
    return {
        f"{method.upper()} {re.sub('{[^}]*}', '{}', path)}": _operation(operation)
        for path, operations in openapi["paths"].items()
        for method, operation in operations.items()
    }


def _operation(operation):
    inputs, required, places = {}, [], 0
    for each in operation.get("parameters", ()):
        places += each["in"] == "path"
        name = f"path part {places}" if each["in"] == "path" else f"?{each['name']}"
        inputs[name] = each["schema"]
        required += [name] * each.get("required", False)
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        inputs[media_type] = body["schema"]
        required += [media_type] * operation["requestBody"]["required"]
    callers = ["administrator"] + ["user"] * ("403" not in operation["responses"])
    inputs["caller"] = {"enum": callers + ["stranger"] * (operation.get("security") == [])}
    replies = {
        f"{status} {media_type}": body.get("schema", {})
        for status, reply in operation["responses"].items()
        for media_type, body in reply.get("content", {}).items()
        if status not in ("400", "403")
    }
    return {"takes": _object(inputs, required), "gives": _object(replies)}


def _other_routes(site):
    rules = [each for each in create_app(site.app, None).url_map.iter_rules() if each.rule[:5] != "/api/"]
    assert {each.rule for each in rules if each.websocket} == set(FEEDS), "name each feed's model in FEEDS"
    return {
        f"{'websocket' if rule.websocket else method} {re.sub('<[^>]*>', '{}', rule.rule)}": {}
        for rule in rules
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }


async def _sabnzbd(world, site):
    """It has no models, so each mode is called, and watched for the parameters that it reads."""
    entries, answer, asked = {}, routes.answer, set()

    async def call(mode, release=None, **parameters):
        asked.clear()
        files = {"name": (f"{release.name}.nzb", release.nzb)} if release else None
        query = {"mode": mode, "apikey": API_KEY} | parameters
        reply = (await site.stranger.post("/api", params=query, files=files)).json()
        name = parameters.get("name", "") if mode != "addurl" else ""
        takes = _object({each: {} for each in sorted(asked)})
        entries[f"SABnzbd {mode} {name}".strip()] = {"takes": takes, "gives": _shape(reply)}
        return reply

    async def ended(release, status):
        [job] = (await call("addfile", release, cat="movies"))["nzo_ids"]
        while status not in [each["status"] for each in (await call("history"))["history"]["slots"]]:
            await trio.sleep(0.02)
        return job

    def watched(call):
        return answer(dataclasses.replace(call, parameters=Noting(call.parameters, asked)))

    dead, good, waiting = (
        world.film(f"{name}.2020.720p-GRP", size=3000) for name in ("Dead", "Good", "Next")
    )
    world.provider.missing.update(dead.ids)
    with mock.patch.object(routes, "answer", watched), trio.fail_after(TIMEOUT):
        failed, completed = await ended(dead, "Failed"), await ended(good, "Completed")
        await call("pause")
        [job] = (await call("addfile", waiting))["nzo_ids"]
        for mode in (
            "version",
            "auth",
            "get_config",
            "get_cats",
            "get_scripts",
            "status",
            "fullstatus",
            "queue",
        ):
            await call(mode)
        await call("retry", value=failed)
        await call("switch", value=job, value2=failed)
        await call("queue", name="priority", value=job, value2=1)
        for name in ("pause", "resume", "delete", "purge"):
            await call("queue", name=name, value=job)
        await call("history", name="delete", value=completed)
        await call("addurl", name=f"{site.url}/missing.nzb")
        await call("config", name="speedlimit", value="5M")
        await call("resume")
        await call("no-such-mode")
    known = [*routes._MODES, *(" ".join(each).strip() for each in routes._MODES_BY_NAME)]
    assert not [each for each in known if f"SABnzbd {each}" not in entries], "call each mode here"
    return entries


async def _metrics(site):
    with trio.fail_after(TIMEOUT):
        while "nooklet_backlog_waiting{" not in (text := (await site.admin.get("/metrics")).text):
            await trio.sleep(0.02)  # until the monitor has had its first look
    entries = {}
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE):
        labels = {f"label {each}": {} for each in re.findall(rf"^{name}{{(\w+)=", text, re.MULTILINE)}
        entries[f"metric {name}"] = {"gives": _object({kind: {}} | labels)}
    return entries


def _commands():
    every = {"nooklet": commands.main} | {f"nooklet {k}": each for k, each in commands.main.commands.items()}
    entries = {name: {"takes": _parameters(command)} for name, command in every.items()}
    line = (
        CliRunner().invoke(commands.main, ["parse", "--json", "Heron.Lake.2020.S01E02.1080p.WEB-GRP"]).output
    )
    entries["nooklet parse"]["gives"] = _shape(json.loads(line))
    return entries | {f"exit code {code} for {cause}": {} for cause, code in runner.EXIT_CODES.items()}


def _parameters(command):
    inputs, required, places = {}, [], 0
    for each in command.params:
        places += (is_argument := isinstance(each, click.Argument))
        names = [f"argument {places}"] if is_argument else [*each.opts, *each.secondary_opts]
        schema = {
            "type": {"float": "number", "integer": "integer", "boolean": "boolean"}.get(
                each.type.name.split()[0], "string"
            )
        }
        if isinstance(each.type, click.Choice):
            schema["enum"] = list(each.type.choices)
        if not (each.multiple or each.nargs == -1):
            schema["maxItems"] = each.nargs
        for bound, limit in (("min", "minimum"), ("max", "maximum")):
            if (value := getattr(each.type, bound, None)) is not None:
                schema[limit] = value
        inputs |= dict.fromkeys(names, schema)
        required += names * each.required
    return _object(inputs, required)


def _variables():
    load_settings(Noting({}, asked := set()))
    return {f"variable {name}": {} for name in asked}


def _functions():
    entries = {}
    for name, function in FUNCTIONS.items():
        signature = inspect.signature(function)
        named = {f"{place} {each.name}": each for place, each in enumerate(signature.parameters.values(), 1)}
        required = [key for key, each in named.items() if each.default is each.empty]
        fields = [each.name for each in msgspec.inspect.type_info(signature.return_annotation).fields]
        entries[f"function {name}"] = {
            "takes": _object({key: {} for key in named}, required),
            "gives": _object({each: {} for each in fields}),
        }
    return entries
