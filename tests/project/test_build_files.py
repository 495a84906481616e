"""The build's choice of Highway, its requirements, and that every test has a target."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize(
    ("header", "version", "chosen"),
    [
        ("highway.h", (0, 16, 0), "downloaded"),
        ("highway.h", (1, 0, 2), "downloaded"),
        ("highway.h", (), "downloaded"),
        ("highway.h", (1, 0, 3), "installed"),
        ("base.h", (1, 2, 0), "installed"),
    ],
)
def test_an_old_highway_gives_way_to_the_download(tmp_path, header, version, chosen):
    headers = tmp_path / "installed" / "hwy"
    headers.mkdir(parents=True)
    (tmp_path / "downloaded").mkdir()
    (headers / "highway.h").touch()
    parts = zip(("MAJOR", "MINOR", "PATCH"), version, strict=False)
    (headers / header).write_text("".join(f"#define HWY_{part} {n}\n" for part, n in parts))
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.24)
        project(probe LANGUAGES CXX)
        include("{ROOT}/cmake/dependencies.cmake")
        get_target_property(folder sampan_highway INTERFACE_INCLUDE_DIRECTORIES)
        message(STATUS "chosen: ${{folder}}")
    """)
    done = run(
        shutil.which("cmake", path=Path(sys.executable).parent) or "cmake",
        *("-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja"),
        f"-DSAMPAN_HIGHWAY_INCLUDE={headers.parent}",
        f"-DFETCHCONTENT_SOURCE_DIR_HIGHWAY={tmp_path / 'downloaded'}",
        f"-DFETCHCONTENT_SOURCE_DIR_NLOHMANN_JSON={tmp_path / 'downloaded'}",
    )
    assert f"chosen: {tmp_path / chosen}\n" in done.stdout, done.stderr


def commands_of(target):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    done = run("make", "--dry-run", target, cwd=ROOT, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_installs_no_development_tools():
    assert re.findall(r"venv\.sh .* (\w+)", commands_of("demo")) == ["minimal"]
    listed = run(sys.executable, "scripts/requirements.py", cwd=ROOT).stdout
    assert "numpy" in listed
    assert not re.search("pytest|hypothesis|matplotlib", listed)


def test_every_requirement_has_a_lowest_version():
    done = run(sys.executable, "scripts/requirements.py", "--extras", "--lowest", cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert "etcd3gw==" in done.stdout


def test_every_extra_has_a_trial_and_a_row_in_the_manual():
    extras = run(
        sys.executable, "scripts/requirements.py", "--extra-names", cwd=ROOT
    ).stdout.split()
    trials = Path(__file__).with_name("try_extra.py").read_text()
    assert sorted(re.findall(r"^def try_(\w+)", trials, re.MULTILINE)) == sorted(extras)
    rows = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs" / "install.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"\w+", " ".join(rows))) == sorted(extras)


def test_the_marked_tests_run_in_a_target_that_allows_no_skip():
    left_out = re.search(r"-m 'not \((.*)\)'", (ROOT / "Makefile").read_text())[1].split(" or ")
    markers = dict(re.findall(r'"(\w+): .*; make ([\w-]+)"', (ROOT / "pyproject.toml").read_text()))
    assert sorted(left_out) == sorted(markers)
    for marker, target in markers.items():
        commands = commands_of(target).replace("\\\n", "")
        assert re.search(rf"SAMPAN_NO_SKIPS=1 .* -m {marker}\b", commands), target


def test_the_workflow_names_targets_that_exist():
    jobs = yaml.safe_load((ROOT / ".github" / "workflows" / "ci.yml").read_text())["jobs"]
    for job in ("check", "weekly"):
        for targets in jobs[job]["strategy"]["matrix"]["target"]:
            for target in targets.split():
                assert commands_of(target)


@pytest.mark.parametrize(
    "source",
    [
        "def test(): pytest.skip('no peer')",
        "@pytest.mark.skip(reason='no peer')\ndef test(): pass",
        "pytest.skip('no peer', allow_module_level=True)",
    ],
)
def test_a_skip_fails_on_request(tmp_path, source):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_skipped.py").write_text(f"import pytest\n{source}\n")
    (tmp_path / "test_passed.py").write_text("def test(): pass\n")
    for strict in ("", "1"):
        environment = {**os.environ, "SAMPAN_NO_SKIPS": strict}
        done = run(sys.executable, "-m", "pytest", "-ra", cwd=tmp_path, env=environment)
        assert "no peer" in done.stdout
        assert bool(done.returncode) == bool(strict)
