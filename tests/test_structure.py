"""The rules of docs/architecture.md that the import linter cannot hold."""

import ast
import collections

from tests.support.source import MODULES, is_in


def nodes(*kinds):
    return [
        (module, node)
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, kinds)
    ]


def test_no_two_classes_share_a_name():
    places = collections.defaultdict(list)
    for module, node in nodes(ast.ClassDef):
        places[node.name].append(module)
    assert {name: modules for name, modules in places.items() if len(modules) > 1} == {}


def test_every_module_has_a_docstring():
    assert [module for module, tree in MODULES.items() if not ast.get_docstring(tree)] == []


def test_only_the_runtime_starts_processes():
    starters = {
        module
        for module, node in nodes(ast.Attribute, ast.Import, ast.ImportFrom)
        if getattr(node, "attr", None) in ("run_process", "open_process", "Popen", "posix_spawn")
        or "subprocess"
        in (getattr(node, "module", None), *(each.name for each in getattr(node, "names", ())))
    }
    assert starters == {"runtime.programs", "runtime.link"}


def test_actors_only_write_the_live_status():
    uses = {
        (module, node.attr)
        for module, node in nodes(ast.Attribute)
        if is_in(module, "actors") and ast.unparse(node.value).endswith("live_status")
        if not is_in(
            module, "actors.liveness", "actors.application"
        )  # the health monitor, and the web's view
    }
    assert uses
    assert {use for use in uses if not use[1].startswith(("show", "note", "clear"))} == set()
