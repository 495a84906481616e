"""Values and gradients against PyTorch on seeded random shapes.

`make test-torch` runs these, with SAMPAN_TORCH_PYTHON naming a Python that has torch.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from engine_case import Case, Stepper, assert_close
from sampan import activation, attr, data_type, layer, pooling

PYTHON = os.environ.get("SAMPAN_TORCH_PYTHON")
LINEAR = activation.Identity()

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not PYTHON, reason="SAMPAN_TORCH_PYTHON is not set"),
]


class Comparison(Case):
    """Each input is the rows of a table, whose gradient is therefore the input's."""

    def __init__(self, seed, peer):
        super().__init__(seed)
        self.peer = peer
        self.arrays = {}

    def whole(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def parameter(self, *shape):
        name = f"array{len(self.arrays)}"
        self.arrays[name] = self.random.normal(size=shape).astype(np.float32)
        return attr.Param(name=name)

    def images(self, channels, extent):
        samples, size = self.whole(2, 5), channels * int(np.prod(extent))
        ids = self.given(data_type.integer_value(samples), list(range(samples)))
        x = layer.embedding(ids, size, param_attr=self.parameter(samples, channels, *extent))
        axes = dict(zip(("width", "height", "depth"), reversed(extent), strict=False))
        blank = self.given(data_type.dense_vector(size), list(np.zeros((samples, size))), **axes)
        return layer.addto([x, blank])

    def check(self, y, function, **options):
        upstream = self.data(y.size, [None] * len(self.samples))
        cost = layer.sum_cost(layer.mixed(input=layer.dotmul_operator(y, upstream)))
        self.check_cost(cost, y, np.ravel(self.columns[upstream.name]), function, options)

    def check_cost(self, cost, y, upstream, function, options):
        parameters = paddle.parameters.create(cost)
        for name, array in self.arrays.items():
            parameters[name] = array.reshape(parameters.get_shape(name))
        result = Stepper(self, [cost], parameters, [y]).step()
        request = {
            "function": function,
            "arrays": [array.tolist() for array in self.arrays.values()],
            "options": options,
            "upstream": upstream.tolist(),
        }
        print(json.dumps(request), file=self.peer.stdin, flush=True)
        expected = json.loads(self.peer.stdout.readline())
        found = {"y": result.outputs[-1]["value"].values, **result.gradients}
        for name, numbers in zip(["y", *self.arrays], expected, strict=True):
            assert_close(found[name].ravel(), np.array(numbers), 2e-5, f"{name} with {options}")


@pytest.fixture(scope="module")
def peer():
    command = [PYTHON, "-I", Path(__file__).with_name("torch_reference.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        yield run


@pytest.fixture(params=range(30))
def case(request, peer):
    paddle.init(seed=1)
    with paddle.scope():
        yield Comparison(request.param, peer)


@pytest.mark.parametrize("form", ["conv2d", "conv_transpose2d", "conv3d"])
def test_convolution(case, form):
    rank, trans = (3 if form == "conv3d" else 2), "transpose" in form
    groups = [1, 1, case.whole(2, 4), case.whole(5, 40)][case.whole(0, 3)]
    own_channels, own_filters = (1, 1) if groups > 4 else case.whole(1, 36 // groups, 2)
    channels, filters = own_channels * groups, own_filters * groups
    size = case.whole(1, 6 - rank, rank)
    window = {"stride": case.whole(1, 3, rank), "padding": case.whole(rank - 2, 2, rank)}
    if rank == 2:
        window["dilation"] = case.whole(1, 2, rank)
    x = case.images(channels, case.whole(7, 20, 2) if rank == 2 else case.whole(3, 7, 3))
    stored = (channels, own_filters) if trans else (filters, own_channels)
    y = (layer.img_conv if rank == 2 else layer.img_conv3d)(
        x,
        size[::-1],
        filters,
        act=LINEAR,
        groups=groups,
        trans=trans,
        param_attr=case.parameter(*stored, *size),
        bias_attr=case.parameter(filters),
        **{name: axes[::-1] for name, axes in window.items()},
    )
    case.check(y, form, groups=groups, **window)


@pytest.mark.parametrize("form", ["max_pool2d", "avg_pool2d", "max_pool3d", "avg_pool3d"])
def test_pooling(case, form):
    rank, averages = int(form[-2]), form.startswith("avg")
    size = case.whole(2, 4, rank)
    padding = [case.whole(0, n // 2) for n in size]
    # PyTorch drops a last window that starts in the padding, which these strides rule out.
    stride = [case.whole(1, n - pad) for n, pad in zip(size, padding, strict=True)]
    ceil_mode = bool(case.whole(0, 1))
    options = {"kernel_size": size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
    ours = {"stride": stride[::-1], "padding": padding[::-1], "ceil_mode": ceil_mode}
    if averages:
        options["count_include_pad"] = rank == 2 and not ceil_mode and bool(case.whole(0, 1))
        ours["pool_type"] = (
            pooling.CudnnAvgInclPad() if options["count_include_pad"] else pooling.Avg()
        )
    x = case.images(case.whole(1, 35), case.whole(4, 19 - 4 * rank, rank))
    y = (layer.img_pool if rank == 2 else layer.img_pool3d)(x, size[::-1], **ours)
    case.check(y, form, **options)


@pytest.mark.parametrize("relu", [False, True])
def test_batch_norm(case, relu):
    channels = case.whole(1, 70)
    x = case.images(channels, case.whole(2, 14, 2))
    scale, shift = case.parameter(channels), case.parameter(channels)
    y = layer.batch_norm(x, None if relu else LINEAR, param_attr=scale, bias_attr=shift)
    case.check(y, "batch_norm", relu=relu)


@pytest.mark.parametrize("form", ["ctc", "warp_ctc"])
def test_ctc(case, form):
    classes, frames = case.whole(3, 30), case.whole(1, 40, case.whole(1, 6))
    blank = classes - 1 if form == "ctc" else case.whole(0, classes - 1)
    others = np.delete(np.arange(classes), blank)
    labels = [case.random.choice(others, case.whole(0, 12)).tolist() for _ in frames]
    rows = np.split(np.arange(sum(frames)), np.cumsum(frames)[:-1])
    ids = case.given(data_type.integer_value_sequence(sum(frames)), rows)
    x = layer.embedding(ids, classes, param_attr=case.parameter(sum(frames), classes))
    label = case.given(data_type.integer_value_sequence(classes - 1), labels)
    if form == "ctc":
        cost = layer.ctc(layer.addto(x, activation.Softmax()), label)
    else:
        cost = layer.warp_ctc(x, label, blank=blank)
    options = {"frames": frames, "labels": labels, "blank": blank}
    case.check_cost(cost, cost, np.ones(len(frames)), "ctc", options)
