"""These tests use real GPUs, or the host build that the variable _SAMPAN_GPU_MODULE names."""

import contextlib
import warnings

import pytest

import sampan


@pytest.fixture(autouse=True)
def _on_one_gpu():
    with warnings.catch_warnings(), sampan.scope():
        warnings.filterwarnings("ignore", ".*has not yet run on")
        sampan.init(use_gpu=True, gpu_id=0, trainer_count=1, seed=1)
        yield
    sampan._runtime.flags.assign({"use_gpu": False, "parallel_nn": False, "precision": "float32"})


@pytest.fixture
def all_gpus():
    """Use as many GPUs as there are, up to three, and return their number."""
    for count in (3, 2):
        with contextlib.suppress(ValueError):
            sampan.init(trainer_count=count)
            return count
    return 1


@pytest.fixture
def several(all_gpus):
    if all_gpus == 1:
        pytest.skip("there is only one GPU")
