"""The results that PaddlePaddle 0.11.0 recorded, on GPUs."""

import pytest

import sampan as paddle
from conformance import compare, harness
from sampan import _core

TOPICS = sorted(path.name for path in (harness.HERE / "expected").iterdir())
CASES = {
    name: function
    for topic in TOPICS
    for name, function in harness.discover(topic).items()
    if name not in harness.CORRECTED
}

# The only ops that may leave the GPU; docs/gpu.md lists their layers.
HOST_OPS = """
    argmax_pool batched_norms beam_cross_entropy beam_search best_positions
    circular_correlation crop detect host_gradient image_gradient image_patches lambda_rank
    maxout multibox_loss noise_candidates pad print prior_boxes require
    resize_bilinear response_norm roi_pool rotate row_conv row_conv_weight_gradient sample_ids
    scale_region scatter_rows select_rows selected_loss selected_loss_gradient selected_scores
    slice_channels sparse_column_sums sparse_square squared_table_gradient squared_table_matmul
    to_dense tree_paths with_numbers"""


def check(name):
    """Compare a case with its record, and return the ops that the CPU ran."""
    profile, seen = _core.Profile(), {}
    profile.record(lambda: seen.update(harness.observe(paddle, name, CASES[name])))
    problems = compare.differences(seen, harness.recorded(name))
    assert not problems, "\n".join(problems)
    return set().union(*profile.host_ops().values())


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    assert check(name) <= set(HOST_OPS.split())


# The VGG cases are slow to emulate, and their batches are too small to be shared.
@pytest.mark.usefixtures("several")
@pytest.mark.parametrize("name", [name for name in CASES if "vgg" not in name])
def test_case_on_several_gpus(name):
    assert check(name) <= set(HOST_OPS.split())
