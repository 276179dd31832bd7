"""Collects the product's SQL: it calls each function that takes the database, with every kind of argument."""

import ast
import collections.abc
import contextlib
import dataclasses
import enum
import importlib
import inspect
import itertools
import sys
import traceback
import types
import typing
from pathlib import Path

import apsw
import msgspec

import nooklet
from nooklet.runtime.database import Transaction

PACKAGE = Path(nooklet.__file__).parent
# These read everything on purpose, have a database of their own, or run only what they are given.
_APART = (
    "store/backups/",
    "store/migrations/",
    "store/integrity",
    "store/rows",
    "runtime/database",
    "library/",
)
_PLAIN = {int: [1, 0], float: [1e10], bool: [False, True], str: ["a", ""], bytes: [b"a"], Path: [Path("a")]}


def call_sites():
    """Where SQL is run: each file with its lines."""
    found = set()
    for path in PACKAGE.rglob("*.py"):
        text, name = path.read_text(), path.relative_to(PACKAGE).as_posix()
        if not name.startswith(_APART) and (".execute" in text or "rows." in text):
            calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
            found |= {(name, call.func.end_lineno) for call in calls if _runs_sql(ast.unparse(call.func))}
    return found


def _runs_sql(function):
    return function.endswith((".execute", ".executemany")) or function.startswith(
        ("rows.select", "rows.count")
    )


class Collector:
    def __init__(self, tx, given):
        """`given` has the values to try for a type, or for a parameter's name."""
        self.statements, self.reached = set(), set()  # each statement with the function that ran it
        self._tx, self._given = tx, _PLAIN | {apsw.Connection: [tx.db], Transaction: [tx]} | given

    def call_all_in(self, file_name):
        module = importlib.import_module(f"nooklet.{file_name.removesuffix('.py').replace('/', '.')}")
        own = (each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__)
        for function in filter(inspect.isfunction, own):
            takes_database = {apsw.Connection, Transaction} & set(function.__annotations__.values())
            if takes_database and not function.__name__.startswith("_"):
                for arguments in self._arguments(function):
                    self.call(function, **arguments)

    def call(self, function, *arguments, **named):
        """It is undone afterwards. If it fails early, its other statements show as not reached."""

        def note(_cursor, statement, _values):
            stack = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
            ours = [frame for frame in stack if frame.f_code.co_filename.startswith(str(PACKAGE))]
            self.reached |= {
                (each.f_code.co_filename[len(str(PACKAGE)) + 1 :], each.f_lineno) for each in ours
            }
            caller = next(
                each
                for each in ours
                if (each.f_code.co_name[0] not in "_<" or each.f_code.co_name == "__init__")
                and "/rows" not in each.f_code.co_filename
            )
            module = caller.f_globals["__name__"].removeprefix("nooklet.").removeprefix("store.")
            self.statements.add((f"{module}.{caller.f_code.co_name}", statement.strip()))
            return True

        db = self._tx.db
        db.execute("SAVEPOINT call")
        db.exec_trace = note
        with contextlib.suppress(Exception):
            function(*arguments, **named)
        db.exec_trace = None
        db.execute("ROLLBACK TO call; RELEASE call")

    def _arguments(self, function):
        hints, parameters = typing.get_type_hints(function), inspect.signature(function).parameters
        choices = {name: self._values(hints[name], name) for name in parameters}
        return [dict(zip(choices, each, strict=True)) for each in _mixes(list(choices.values()))]

    def _values(self, kind, name=None):
        origin, inner = typing.get_origin(kind), typing.get_args(kind)
        if origin in (typing.Union, types.UnionType):
            return [value for each in inner for value in self._values(each, name)]
        if kind is type(None):
            return [None]
        if given := self._given.get(name) or self._given.get(kind):
            return given
        if origin is typing.Literal:
            return list(inner)
        if origin in (dict, collections.abc.Mapping):
            return [{self._values(inner[0])[0]: self._values(inner[1])[0]}]
        if origin is tuple and ... not in inner:
            return [tuple(self._values(each)[0] for each in inner)]
        if origin:
            return [(self._values(inner[0])[0],), ()]
        if isinstance(kind, enum.EnumType):
            return list(kind)
        if issubclass(kind, msgspec.Struct | tuple) or dataclasses.is_dataclass(kind):
            hints, fields = typing.get_type_hints(kind), inspect.signature(kind).parameters
            return [kind(**{field: self._values(hints[field], field)[0] for field in fields})]
        return [None]


def _mixes(choices):
    return itertools.islice(itertools.product(*choices), 200)
