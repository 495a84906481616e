"""Time workloads on a GPU: time_gpu.py sampan|pytorch WORKLOADS_JSON.

One pass over the batches warms up, and the median of three more counts. PyTorch's tensors lie on
the GPU before the clock starts, and it never reads its loss. Sampan converts and uploads Python
samples on the clock, and gives each cost to an event handler.
"""

import functools
import json
import math
import statistics
import sys
import time

import workloads


def seconds_per_step(run_pass, steps):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        run_pass()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) / steps


def time_sampan(w):
    import time_v2

    paddle = time_v2.paddle
    paddle.init(use_gpu=True, precision=w["precision"])
    with paddle.scope():
        cost, feeding = getattr(time_v2, w["model"])(w)
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, time_v2.optimizer(w))
    smallest = min(parameters.names(), key=lambda name: math.prod(parameters.get_shape(name)))
    batches = workloads.batches(w)

    def on_event(event):
        if isinstance(event, paddle.event.EndIteration) and not 0 <= event.cost < 1e6:
            sys.exit(f"a bad cost: {event.cost}")

    def run_pass():
        trainer.train(lambda: iter(batches), 1, on_event, feeding, progress=False)
        parameters.get(smallest)  # waits for the last update

    return paddle._core.gpu_names()[0], {"": seconds_per_step(run_pass, len(batches))}


def time_pytorch(w):
    import torch

    import time_torch

    def on_gpu(column):
        if isinstance(column, tuple):
            return column[0].cuda(), column[1].cuda(), column[2]
        return column.cuda()

    def run_pass(*arguments):
        time_torch.train(*arguments)
        torch.cuda.synchronize()

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = w["precision"] == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = w["precision"] == "tf32"
    model, batches, times = time_torch.MODELS[w["model"]](w).cuda(), workloads.batches(w), {}
    for variant in model.variants:
        prepared = [
            [[on_gpu(column) for column in chunk] for chunk in model.prepare(batch, variant)]
            for batch in batches
        ]
        one_pass = functools.partial(run_pass, model, model.optimizer(), variant, prepared)
        times[variant] = seconds_per_step(one_pass, len(batches))
    return f"PyTorch {torch.__version__}", times


if __name__ == "__main__":
    timer = {"sampan": time_sampan, "pytorch": time_pytorch}[sys.argv[1]]
    names, times = zip(*map(timer, json.loads(sys.argv[2])), strict=True)
    print(json.dumps([names[0], times]))
