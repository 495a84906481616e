"""Dependencies point one way, as docs/architecture.md says."""

import ast
import graphlib
import re
import subprocess
import sys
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
    yield from re.findall(r'import_module\("(sampan[\w.]*)"\)', path.read_text(encoding="utf-8"))
    for statement in import_statements(ast.parse(path.read_bytes())):
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                yield alias.name
            else:
                assert statement.level == 0, f"{path} has a relative import"
                member = f"{statement.module}.{alias.name}"
                yield member if member in MODULES or member == "sampan._core" else statement.module


@pytest.fixture(scope="module")
def imports():
    found = {name: set(imported_modules(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert "sampan.topology" in found["sampan.parameters"]
    return found


def top_name(module):
    return f"{module}.__init__".split(".")[1]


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
    assert row.keys() - {"_core"} == set(map(top_name, MODULES))
    upward = [
        (module, other)
        for module, imported in imports.items()
        for other in imported
        if top_name(other) != top_name(module) and row[top_name(other)] >= row[top_name(module)]
    ]
    assert upward == []


def test_no_modules_import_each_other(imports):
    assert cycle_in(imports) is None


def test_no_packages_of_the_cluster_import_each_other(imports):
    uses = {}
    for module, imported in imports.items():
        own, *others = (".".join(name.split(".")[:3]) for name in (module, *imported))
        if own.startswith("sampan.cluster."):
            uses.setdefault(own, set()).update(set(others) - {own})
    assert "sampan.cluster._rpc" in uses["sampan.cluster._pserver"]
    assert cycle_in(uses) is None


def test_only_the_command_line_imports_the_classic_layer(imports):
    users = {top_name(name) for name in imports if "legacy" in map(top_name, imports[name])}
    assert users == {"cli", "legacy"}


def test_no_module_imports_a_name_from_the_top_of_the_package(imports):
    assert [name for name, imported in imports.items() if "sampan" in imported] == []


def test_local_training_does_not_import_clusters():
    program = """
import sys
import sampan as paddle
import sampan.legacy._jobs.training

x = paddle.layer.data("x", paddle.data_type.dense_vector(1))
cost = paddle.layer.sum_cost(paddle.layer.fc(x, 1))
trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), paddle.optimizer.Adam())
trainer.train(paddle.batch(paddle.reader.shard(lambda: [([1],)]), 1))
sys.exit("sampan.cluster" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}


def written_attributes(tree):
    """Yield the attributes that are assigned, deleted, or changed as containers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in MUTATORS:
            target = node.func.value
        elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            target = node
        else:
            continue
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Attribute):
            yield target


def foreign_writes(tree):
    """Yield the writes to private fields, but for a class's own, as in its other constructors."""
    own = set()
    for body in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        writes = list(written_attributes(body))
        fields = {write.attr for write in writes if ast.unparse(write.value) in ("self", "cls")}
        own.update(write for write in writes if write.attr in fields)
    for write in written_attributes(tree):
        if re.fullmatch(r"_.*[^_]", write.attr) and write not in own:
            yield ast.unparse(write)


def test_no_object_writes_the_private_fields_of_another():
    sample = "class A:\n def f(self, b): self._x = b._x = b._y[0] = 1; b._z.append(2)"
    assert sorted(foreign_writes(ast.parse(sample))) == ["b._y", "b._z"]
    found = {
        (name, write)
        for name, path in MODULES.items()
        for write in foreign_writes(ast.parse(path.read_bytes()))
    }
    assert found == set()


def test_few_private_modules_lie_directly_in_the_package():
    assert len(list(PACKAGE.glob("_*.py"))) <= 6


def test_no_folder_is_crowded():
    recorded = ROOT / "tests" / "conformance" / "expected"
    sizes = {
        folder: sum(path.is_file() for path in folder.iterdir())
        for top in ("src", "python", "tests")
        for folder in (ROOT / top).rglob("*")
        if folder.is_dir() and folder.name != "__pycache__" and recorded not in folder.parents
    }
    assert PACKAGE in sizes
    assert {folder: size for folder, size in sizes.items() if size > 40} == {}
