"""`/api/openapi.json`: the OpenAPI document, built from the routes' models and docstrings."""

import functools
from collections.abc import Iterable
from typing import Any

import msgspec
from quart import Quart, Response, request
from quart_schema import DataSource, Info, OpenAPIProvider, QuartSchema, hide
from werkzeug.routing import Rule

from nooklet import __version__
from nooklet.web import access
from nooklet.web.api.replies import Error, json_reply

Json = dict[str, Any]


class _ModelCollector(OpenAPIProvider):
    """Finds the models of every route, by building a document that is thrown away."""

    def collect(self) -> list[type]:
        self._models: list[type] = [Error]
        self.schema()
        return list(dict.fromkeys(self._models))

    def _add(self, model: Any, *_: Any, **__: Any) -> tuple[Any, Json]:
        self._models.append(model)
        return {}, {}

    build_querystring_parameters = build_request_body = build_response_object = _add


class _Provider(OpenAPIProvider):
    """Builds the OpenAPI document.

    quart-schema drops the structs inside a struct, so here all models are described together, and referred
    to.
    """

    def __init__(self, app: Quart, extension: QuartSchema) -> None:
        super().__init__(app, extension)
        self._views, self._collector = app.view_functions, _ModelCollector(app, extension)

    def schema(self) -> Json:
        document = super().schema()
        document["components"]["schemas"] = self._components[1]
        return document

    def generate_rules(self) -> Iterable[Rule]:
        return (rule for rule in super().generate_rules() if rule.rule.startswith("/api/"))

    def build_paths(self, rule: Rule) -> tuple[Json, Json]:
        paths, _ = super().build_paths(rule)
        view = self._views[rule.endpoint]
        level = access.required_level(view)
        for operations in paths.values():
            for method, operation in operations.items():
                operation["operationId"] = f"{method}_{rule.endpoint.replace('.', '_')}"
                operation["tags"] = [rule.endpoint.partition(".")[0]]
                operation["responses"] = {
                    str(status): reply for status, reply in operation["responses"].items()
                }
                if media_type := getattr(view, "media_type", None):
                    operation["responses"]["200"] = {"description": "The file.", "content": {media_type: {}}}
                operation["responses"]["default"] = self._reply(Error, "A refusal or a failure.")
                if level == "public":
                    operation["security"] = []
                if level == "admin":
                    operation["responses"]["403"] = self._reply(Error, "Only an administrator may do this.")
        return paths, {}

    def build_querystring_parameters(self, model: Any) -> tuple[list[Json], Json]:
        references, schemas = self._components
        query = schemas[references[model]["$ref"].rpartition("/")[2]]
        return [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ], {}

    def build_request_body(self, model: Any, source: DataSource) -> tuple[Json, Json]:
        [media_type] = super().build_request_body(model, source)[0]["content"]
        is_required = not getattr(model, "is_optional", False)
        return {"required": is_required, "content": {media_type: {"schema": self._components[0][model]}}}, {}

    def build_response_object(self, model: Any, headers_model: Any) -> tuple[Json, Json]:
        return self._reply(model, model.__name__), {}

    def _reply(self, model: type, description: str) -> Json:
        return {
            "description": description,
            "content": {"application/json": {"schema": self._components[0][model]}},
        }

    @functools.cached_property
    def _components(self) -> tuple[dict[type, Json], Json]:
        """Return a reference to each model, and the schemas that they refer to."""
        models = self._collector.collect()
        references, schemas = msgspec.json.schema_components(
            models, ref_template="#/components/schemas/{name}"
        )
        return dict(zip(models, references, strict=True)), schemas


def install(app: Quart) -> None:
    extension = QuartSchema(
        app,
        openapi_path=None,  # it is served below, without the viewers that load scripts from a CDN
        openapi_provider_class=_Provider,
        info=Info(title="Nooklet", version=__version__),
        security_schemes={
            "key": {"type": "apiKey", "name": "X-Api-Key", "in_": "header"},
            "login": {"type": "apiKey", "name": access.COOKIE_NAME, "in_": "cookie"},
        },
        security=[{"key": []}, {"login": []}],
        conversion_preference="msgspec",
    )
    document = functools.cache(extension.openapi_provider.schema)

    @app.get("/api/openapi.json")
    @access.public
    @hide
    async def openapi() -> Response:
        return json_reply(document() | {"servers": [{"url": request.script_root or "/"}]})
