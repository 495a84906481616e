"""Running a case, and comparing its notes with the recorded ones."""

import contextlib
import json
import runpy
from pathlib import Path

import numpy as np
import paddle.fluid as fluid

from fluid.kit import Trial

HERE = Path(__file__).parent
CASES = {f"{x.parent.name}/{x.stem}": x for x in sorted(HERE.glob("cases/*/*.py"))}
ABSOLUTE, RELATIVE = 1e-5, 1e-4  # the latter of the largest magnitude in the expected array


@contextlib.contextmanager
def fresh_programs():
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.unique_name.guard(),
        fluid.scope_guard(fluid.Scope()),
    ):
        yield


def notes_of(name, place=None):
    """Run a case in the working folder."""
    with fresh_programs():
        trial = Trial(HERE / "expected" / name, place)
        runpy.run_path(str(CASES[name]))["case"](trial)
    return json.loads(json.dumps(trial.notes))


def recorded_notes(name):
    return json.loads((HERE / "expected" / f"{name}.json").read_text())


def assert_same_notes(found, expected):
    assert found.keys() == expected.keys()
    for key, wanted in expected.items():
        if not (isinstance(wanted, dict) and "values" in wanted):
            assert found[key] == wanted, key
            continue
        for field in wanted.keys() - {"values"}:
            assert found[key].get(field) == wanted[field], f"{key}: {field}"
        room = ABSOLUTE + RELATIVE * np.abs(wanted["values"]).max(initial=0)
        room *= wanted["dtype"].startswith("float")
        np.testing.assert_allclose(found[key]["values"], wanted["values"], 0, room, False, key)
