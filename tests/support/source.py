"""Nooklet's source, parsed, for tests of its structure. Modules are named without `nooklet.`."""

import ast
from pathlib import Path

import nooklet

PACKAGE = Path(nooklet.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}
_IMPORTED = {
    module: {
        alias.asname or alias.name: f"{node.module}.{alias.name}".removeprefix("nooklet.")
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for module, tree in MODULES.items()
}


def is_in(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def references(node, module):
    """The full names of the functions and classes that `node`, which is part of `module`, mentions."""
    imported, found = _IMPORTED[module], set()
    for each in ast.walk(node):
        if isinstance(each, ast.Attribute) and imported.get(getattr(each.value, "id", None)) in MODULES:
            found.add(f"{imported[each.value.id]}.{each.attr}")
        elif isinstance(each, ast.Name):
            found.add(imported.get(each.id, f"{module}.{each.id}"))
    return found
