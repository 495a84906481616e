"""Each section of a program in python2/ must print what Python 2.7 did, which is in its .out file.

`make confirm-python2` runs them on a real Python 2.7 instead, named by SAMPAN_REAL_PYTHON2.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from legacy.classic_runs import COMMAND

PROGRAMS = sorted((Path(__file__).parent / "python2").glob("*.py2"))
TYPED = "中\n7 / 2\na b\nrest\n".encode()


def sections(output):
    _, *parts = re.split(rb"^## (.*)\n", output, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_prints_what_python_2_did(program, tmp_path, subtests):
    real = os.environ.get("SAMPAN_REAL_PYTHON2")
    if program.stem == "sounds" and not real and sys.version_info >= (3, 13):
        pytest.skip("its modules have left the standard library")
    done = subprocess.run(
        [*([real, "-E"] if real else COMMAND), program],
        cwd=tmp_path,
        input=TYPED,
        capture_output=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    printed, expected = sections(done.stdout), sections(program.with_suffix(".out").read_bytes())
    assert list(printed) == list(expected)
    for title, text in expected.items():
        with subtests.test(title.decode()):
            assert printed[title] == text
    assert real or not done.stderr
