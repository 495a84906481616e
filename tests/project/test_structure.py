"""Dependencies point one way, as docs/architecture.md says."""

import ast
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENGINE = ROOT / "src" / "sampan"
PACKAGE = ROOT / "python" / "sampan"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def documented_folders(heading):
    """Return the number of each folder's row in the table under a heading."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {name: i for i, row in enumerate(rows) for name in re.findall(r"`(\w+)`", row)}


def import_statements(node):
    """Yield those that can run, in functions too, but not those for type checkers alone."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            yield from import_statements(child)


def imported_modules(path):
    for statement in import_statements(ast.parse(path.read_bytes())):
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                yield alias.name
            else:
                assert statement.level == 0, f"{path} has a relative import"
                member = f"{statement.module}.{alias.name}"
                yield member if member in MODULES else statement.module


@pytest.fixture(scope="module")
def imports():
    found = {name: set(imported_modules(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert "sampan.topology" in found["sampan.parameters"]
    return found


def top_name(module):
    return module.removeprefix("sampan.").partition(".")[0]


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_a_folder_of_the_engine_includes_only_those_above_it():
    row = documented_folders("The engine's folders")
    assert row.keys() == {folder.name for folder in ENGINE.iterdir() if folder.is_dir()}
    includes = {
        (path.relative_to(ENGINE), folder)
        for path in [*ENGINE.rglob("*.h"), *ENGINE.rglob("*.cc")]
        for folder in re.findall(r'#include ["<]sampan/(\w+)/', path.read_text(encoding="utf-8"))
    }
    assert includes
    assert [(path, folder) for path, folder in includes if row[folder] > row[path.parts[0]]] == []


def test_a_part_of_the_package_imports_only_those_above_it(imports):
    row = documented_folders("The Python package")
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= row.keys()
    assert row.keys() <= set(map(top_name, MODULES))
    uses = defaultdict(set)
    for module, imported in imports.items():
        uses[top_name(module)] |= set(map(top_name, imported)) - {top_name(module)}
    # The helpers that the table leaves out must fit between its rows.
    for name, own in row.items():
        uses[name] |= {other for other in row if row[other] < own}
    assert cycle_in(uses) is None


def test_no_modules_import_each_other(imports):
    assert cycle_in(imports) is None


def test_only_the_command_line_imports_the_classic_layer(imports):
    users = {top_name(name) for name in imports if "legacy" in map(top_name, imports[name])}
    assert users == {"cli", "legacy"}
