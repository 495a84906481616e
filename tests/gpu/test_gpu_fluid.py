"""Fluid programs compute on a CUDAPlace what they do on a CPUPlace, with no op on the host."""

import numpy as np
import pytest

import sampan
from fluid.kit import Trial, two_layers
from fluid.recorded import CASES, assert_same_notes, fluid, fresh_programs, notes_of
from sampan import _core

pytestmark = pytest.mark.filterwarnings("ignore:.*has not yet run on")

# These choose the CPU themselves, or run no network.
ELSEWHERE = (
    "t1_transpiler",
    "t1_parallel_executor",
    "t2_two_places",
    "clicks",
    "batches_left_over",
    "t2_iterable_reader",
)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sampan.init(use_gpu=False)  # the place alone decides


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith(ELSEWHERE)])
def test_a_case(name):
    found, profile = {}, _core.Profile()
    profile.record(lambda: found.update(notes_of(name, fluid.CUDAPlace(0))))
    assert_same_notes(found, notes_of(name, fluid.CPUPlace()))
    assert profile.host_ops() == {}


def test_parameters_stay_on_the_gpu_and_a_bad_batch_leaves_them():
    sampan.init(use_gpu=True)  # only the chosen GPUs' bytes are counted
    with fresh_programs():
        t = Trial(place=fluid.CUDAPlace(0))
        cost = two_layers(t)
        fluid.optimizer.Adam().minimize(cost)
        t.start()
        before = _core.memory_statistics()["gpu_bytes"]
        t.exe.run(feed=t.feed(0))
        values = {x.name: t.value(x.name) for x in t.parameters()}
        held = _core.memory_statistics()["gpu_bytes"] - before
        assert held >= 3 * sum(x.nbytes for x in values.values())
        with pytest.raises(sampan.NumericError):
            t.exe.run(feed={"x": np.full((2, 4), np.nan)})
        assert all((t.value(name) == x).all() for name, x in values.items())


def test_all_gpus_share_a_batch_as_cpu_places_do(monkeypatch):
    monkeypatch.setenv("CPU_NUM", str(fluid.core.get_cuda_device_count()))
    notes = []
    for use_cuda in (True, False):
        with fresh_programs():
            t = Trial()
            cost = two_layers(t)
            fluid.optimizer.Momentum(0.1, 0.9).minimize(cost)
            t.start()
            runner = fluid.ParallelExecutor(use_cuda, cost.name)
            for batch in range(3):
                t.note(f"step {batch}", runner.run([cost.name], t.feed(batch))[0])
            t.note_parameters()
            notes.append(t.notes)
    assert_same_notes(*notes)
