"""Sampan against the results that PaddlePaddle 1.8.5 recorded."""

import json
import subprocess
import sys

import pytest

from fluid.recorded import CASES, HERE, assert_same_notes, notes_of, recorded_notes

FORKING = "training/t1_transpiler"


@pytest.mark.parametrize("name", [name for name in CASES if name != FORKING])
def test_a_case(name):
    assert_same_notes(notes_of(name), recorded_notes(name))


def test_a_server_with_two_trainers():
    """In a new process, since the case forks, and other tests may have left threads."""
    program = f"""
import json, sys
sys.path.insert(0, {str(HERE.parent)!r})
from fluid.recorded import notes_of
print(json.dumps(notes_of({FORKING!r})))
"""
    printed = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True)
    assert_same_notes(json.loads(printed.stdout), recorded_notes(FORKING))
