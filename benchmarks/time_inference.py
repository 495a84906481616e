"""One system's part of inference.py: time_inference.py SYSTEM JOB_JSON.

`prepare` first writes each model, its export, its weights and its outputs into the job's folder.
Only Sampan's clock includes the conversion of samples.
"""

import json
import math
import os
import sys
import time

import numpy as np

import workloads

SAMPLES = 64


def samples_of(w):
    return [sample[:1] for sample in workloads.batches({**w, "batch": SAMPLES, "steps": 0})[0]]


def drawn(rng, w, layer, name, shape):
    """Return weights that keep signals alive, and that PyTorch's cells can hold too."""
    size = w.get("hidden")
    if layer.layer_type == "batch_norm":
        return rng.uniform(*((0.8, 1.2) if name[-2:] in ("w0", "w2") else (-0.1, 0.1)), shape)
    if layer.layer_type == "img_conv":
        return rng.randn(*shape) * math.sqrt(2 * layer.num_filters / math.prod(shape))
    if name.endswith("wbias"):
        bias = 0.1 * rng.randn(*shape)
        if layer.layer_type == "lstmemory":
            bias[:, 4 * size :] = 0  # the peepholes
        return bias
    values = rng.randn(*shape) / (1 if layer.layer_type == "embedding" else math.sqrt(shape[0]))
    if layer.layer_type == "grumemory":
        # PyTorch resets after the candidate's product, which is the same if that is diagonal.
        values.flat[2 * size * size :] = np.diag(rng.randn(size)).ravel()
    return values


def prepare(w, stem):
    import sampan
    import time_v2

    cost, _ = getattr(time_v2, w["model"])(w)
    output = cost.parents[0]
    parameters, rng = sampan.parameters.create(output), np.random.RandomState(0)
    for name in parameters.names():
        layer = sampan.layer.get_layer(name[1:].rpartition(".")[0])
        values = drawn(rng, w, layer, name, parameters.get_shape(name))
        parameters.set(name, values.astype(np.float32))
    model = sampan.Model(output, parameters)
    model.save(f"{stem}.model")
    model.export_onnx(f"{stem}.onnx")
    np.savez(f"{stem}.npz", *map(parameters.get, parameters.names()))
    result = model.predict(samples_of(w))
    np.save(f"{stem}.expected.npy", getattr(result, "values", result))


# Each system yields variants: a name, the conversion of a batch, the timed call, and the
# conversion of its result into packed rows.


def sampan_variants(w, stem, threads):
    import sampan

    sampan.init(threads=threads)
    model = sampan.Model.load(f"{stem}.model")
    yield "", list, model.predict, lambda result, _: getattr(result, "values", result)


def padded(batch):
    lengths = np.array([len(words) for (words,) in batch])
    live = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(live.shape, np.int64)
    ids[live] = np.concatenate([words for (words,) in batch])
    return ids, lengths, live


def packed(result, batch):
    return result[padded(batch)[2]] if result.ndim == 3 else result


def onnxruntime_variants(w, stem, threads):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(f"{stem}.onnx", options, ["CPUExecutionProvider"])

    def convert(batch):
        if "side" in w:
            return {"image": np.array([pixels for (pixels,) in batch])}
        ids, lengths, _ = padded(batch)
        return {"words": ids, "words_lengths": lengths}

    yield "", convert, lambda inputs: session.run(None, inputs)[0], packed


def pytorch_variants(w, stem, threads):
    import torch

    import torch_inference

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    with np.load(f"{stem}.npz") as file:
        weights = [torch.from_numpy(file[f"arr_{i}"]) for i in range(len(file))]
    for name, convert, run in torch_inference.variants(w, weights):
        with torch.inference_mode():
            yield f", {name}", convert, run, lambda result, batch: packed(result.numpy(), batch)


def seconds_per_batch(run, inputs, budget):
    """Return the mean of each batch's best time, over two or more passes."""
    best, passes, end = [math.inf] * len(inputs), 0, time.perf_counter() + budget
    while passes < 2 or time.perf_counter() < end:
        for index, x in enumerate(inputs):
            start = time.perf_counter()
            run(x)
            best[index] = min(best[index], time.perf_counter() - start)
        passes += 1
    return sum(best) / len(best)


def measure(variants, w, stem, job):
    """Yield each batch size with a time and its variant, and save the outputs of all."""
    samples, outputs = samples_of(w), []
    for threads in job["threads"]:
        for name, convert, run, unpack in variants(w, stem, threads):
            for size in job["batches"]:
                batches = [samples[i : i + size] for i in range(0, SAMPLES, size)]
                inputs = list(map(convert, batches))
                outputs.append(np.concatenate(list(map(unpack, map(run, inputs), batches))))
                yield size, (seconds_per_batch(run, inputs, job["seconds"]), f"{threads}t{name}")
    np.save(f"{stem}.seen.npy", outputs)


def main():
    system, job, best = sys.argv[1], json.loads(sys.argv[2]), {}
    for name in job["names"]:
        w, stem = workloads.WORKLOADS[name], os.path.join(job["folder"], name)
        if system == "prepare":
            prepare(w, stem)
            continue
        for size, found in measure(globals()[f"{system}_variants"], w, stem, job):
            best[f"{name}/{size}"] = min(found, best.get(f"{name}/{size}", found))
    print(json.dumps(best))


if __name__ == "__main__":
    main()
