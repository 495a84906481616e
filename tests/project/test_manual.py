"""The code of the manual. CONTRIBUTING.md says how a page marks its blocks."""

import html
import importlib.util
import re
import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
manual = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "manual" / "programs.py")))
# test_translations.py holds the code of the Chinese pages equal to that of these.
PAGES = [ROOT / "README.md", *sorted({*manual.DOCS.rglob("*.md")} - {*manual.DOCS.rglob("*.*.md")})]


@pytest.mark.parametrize("page", list(filter(manual.program, PAGES)), ids=lambda page: page.stem)
def test_a_page_runs_and_prints_what_it_says(page, capsys):
    if "import onnxruntime" in manual.program(page) and not importlib.util.find_spec("onnxruntime"):
        pytest.skip("needs ONNX Runtime")
    names = manual.run(page)
    printed = iter(capsys.readouterr().out.splitlines())
    for promised in re.findall(r"^print\(.*\)  # (.*)", manual.program(page), re.MULTILINE):
        assert promised in printed
    if picture := manual.picture(page):
        drawn = html.unescape(picture.read_text(encoding="utf-8"))
        for row in names["model"].summary().splitlines()[1:-1]:
            assert f">{row.split()[0]}<" in drawn, "run make docs-pictures"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_new_op_compiles_against_the_engine(tmp_path):
    page = (manual.DOCS / "extending.md").read_text(encoding="utf-8")
    (source,) = re.findall(r"```cpp\n(.*?)```", page, re.DOTALL)
    (tmp_path / "all.cc").write_text(source)
    command = ["g++", "-std=c++20", "-fsyntax-only", "-Wall", "-Werror", f"-I{ROOT / 'src'}"]
    subprocess.run([*command, "all.cc"], cwd=tmp_path, check=True)


def test_the_element_wise_function_lies_in_the_three_files_that_the_page_shows():
    page = (manual.DOCS / "extending.md").read_text(encoding="utf-8")
    section = page.split("\n## An element-wise function")[1].split("\n## ")[0]
    sources = {
        path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
        for pattern in ("src/**/*.h", "src/**/*.cc", "python/**/*.py")
        for path in ROOT.glob(pattern)
    }
    holders = {name: text for name, text in sources.items() if re.search(r"\berf\b|Erf", text)}
    assert len(holders) == 3
    assert all(f"`{name}`" in section for name in holders)
    blocks = re.findall(r"```\S+\n(.*?)```", section, re.DOTALL)
    assert len(blocks) == 5
    assert all(any(block in text for text in holders.values()) for block in blocks)
