"""Imports point one way, and the command line starts without JAX."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "stepseg"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
}
# Each layer imports only from the layers after it. docs/architecture.md describes them.
LAYERS = [
    {"__main__"},
    {"cli", "__init__"},
    {"lifelog"},
    {"evaluation"},
    {"run_writer"},
    {"report"},
    {"saved", "diagnosis", "groups", "intervals", "unusual"},
    {"estimator"},
    {"learning"},
    {"inference"},
    {"files"},
    {"embeddings"},
    {"models"},
    {"metrics", "synthetic", "tables"},
    {"draws"},
    {"segments"},
    {"_utils"},
    {"errors"},
]
DEPTHS = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def find_imports(module):
    """Every module of the package that it imports, inside functions too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            source = alias.name
            if isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                source = resolve_name(relative, module.rpartition(".")[0])
            names = (source + end for end in (f".{alias.name}", f".{alias.name}.__init__"))
            choices = [*names, source, f"{source}.__init__"]
            yield from [name for name in choices if name in MODULES][:1]


def get_part(module):
    return module.split(".")[1]


@pytest.mark.parametrize("part", sorted(set(map(get_part, MODULES))))
def test_parts_import_only_what_lies_below_them(part):
    used = {
        get_part(x) for module in MODULES if get_part(module) == part for x in find_imports(module)
    }
    assert [other for other in used - {part} if DEPTHS[other] <= DEPTHS[part]] == []


def test_no_modules_import_each_other():
    TopologicalSorter({module: set(find_imports(module)) for module in MODULES}).prepare()


def test_the_commands_of_segmentation_never_import_lifelog():
    commands = [module for module in MODULES if get_part(module) == "cli"]
    users = [module for module in commands if "lifelog" in map(get_part, find_imports(module))]
    assert users
    assert all(module.startswith("stepseg.cli.lifelog") for module in users)


def test_help_loads_no_numerical_library():
    code = "import sys, stepseg.cli; stepseg.cli.build_parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"jax", "numpy", "pandas", "torch"} & set(loaded.stdout.split())
