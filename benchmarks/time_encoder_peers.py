"""Time one encoder workload in one peer: time_encoder_peers.py WORKLOAD_JSON PEER.

The peer gets every advantage: the Rust tokenizer called directly, batches sorted by their number
of tokens, a fused graph, and the best of several variants. Each imports only its own library, so
thread pools do not compete.
"""

import ctypes
import json
import queue
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

import encoder_workloads as workloads
from encoder_workloads import Text, Workload

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
Forward = Callable[[list[Encoding]], np.ndarray]


def cached(w: Workload, name: str) -> Path:
    return Path(w["cache"], w["model"], name)


def tokenizer(w: Workload) -> Tokenizer:
    return Tokenizer.from_file(str(cached(w, "tokenizer") / "tokenizer.json"))


def padded(rows: list[Encoding]) -> list[np.ndarray]:
    ids, mask, types = np.zeros((3, len(rows), max(map(len, rows))), np.int64)
    for i, row in enumerate(rows):
        ids[i, : len(row)], mask[i, : len(row)], types[i, : len(row)] = row.ids, 1, row.type_ids
    return [ids, mask, types]


def torch_model(w: Workload, attention: str = "sdpa") -> Any:
    """Return a module from INPUTS to logits, or to normalised mean vectors."""
    import torch
    from transformers import AutoModel, AutoModelForSequenceClassification

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            kind = AutoModel if w["task"] == "embed" else AutoModelForSequenceClassification
            self.net = kind.from_pretrained(w["model"], attn_implementation=attention)

        def forward(
            self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor
        ) -> torch.Tensor:
            segments = {"token_type_ids": types} if self.net.config.model_type == "bert" else {}
            out = self.net(input_ids=ids, attention_mask=mask, **segments)[0]
            return (
                torch.nn.functional.normalize((out * mask[..., None]).sum(1))
                if w["task"] == "embed"
                else out
            )

    torch.set_flush_denormal(True)
    return Model().eval()


def pytorch(w: Workload, streams: int) -> Forward:
    import torch

    model = torch_model(w)
    if w["precision"] == "int8":
        linear = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        model = torch.ao.quantization.quantize_dynamic(model, linear)

    @torch.inference_mode()
    def forward(rows: list[Encoding]) -> np.ndarray:
        torch.set_num_threads(w["threads"] // streams)  # a setting of the calling thread
        return model(*map(torch.from_numpy, padded(rows))).numpy()

    return forward


def onnxruntime(w: Workload, streams: int) -> Forward:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = w["threads"] // streams
    path = cached(w, "onnxruntime") / f"{w['precision']}.onnx"
    # On a CPU this fusion is slower than its parts.
    session = ort.InferenceSession(path, options, disabled_optimizers=["SkipLayerNormFusion"])
    names = [port.name for port in session.get_inputs()]  # DistilBERT has no segments
    return lambda rows: session.run(None, dict(zip(names, padded(rows), strict=False)))[0]


def openvino(w: Workload, streams: int) -> Forward:
    import openvino as ov

    options = {
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": w["threads"],
        "ENABLE_HYPER_THREADING": True,
        "INFERENCE_PRECISION_HINT": "f32",  # where it can, it would compute in bfloat16
    }
    model = ov.Core().compile_model(cached(w, "openvino") / f"{w['precision']}.xml", "CPU", options)
    idle: queue.SimpleQueue = queue.SimpleQueue()
    for _ in range(streams):
        idle.put(model.create_infer_request())

    def forward(rows: list[Encoding]) -> np.ndarray:
        request = idle.get()
        out = request.infer(padded(rows), share_inputs=True)[0]
        idle.put(request)
        return out

    return forward


def ctranslate2(w: Workload, streams: int) -> Forward:
    sys.modules["torch"] = sys.modules["transformers"] = (
        None  # its converters would load a second OpenMP
    )
    import ctranslate2 as ct2

    folder = cached(w, "ctranslate2")
    encoder = ct2.Encoder(
        str(folder),
        compute_type=w["precision"],
        inter_threads=streams,
        intra_threads=w["threads"] // streams,
    )
    head = dict(np.load(folder / "head.npz"))

    def linear(name: str, x: np.ndarray) -> np.ndarray:
        # Unlike @, einsum wakes no BLAS threads.
        return np.einsum("bi,oi->bo", x, head[name + ".weight"]) + head[name + ".bias"]

    def forward(rows: list[Encoding]) -> np.ndarray:
        distilbert = "pre_classifier.weight" in head
        types = None if distilbert else [row.type_ids for row in rows]
        out = encoder.forward_batch([row.ids for row in rows], token_type_ids=types)
        states = np.asarray(out.last_hidden_state)
        if w["task"] == "embed":
            sums = np.stack(
                [state[: len(row)].sum(0) for state, row in zip(states, rows, strict=True)]
            )
            return sums / np.linalg.norm(sums, axis=1, keepdims=True)
        pooled = (
            linear("pre_classifier", states[:, 0]).clip(0)
            if distilbert
            else np.asarray(out.pooler_output)
        )
        return linear("classifier", pooled)

    return forward


def llama(w: Workload, streams: int) -> Forward:
    library = ctypes.CDLL(w["llama"])
    library.load.restype = ctypes.c_void_p
    path = bytes(cached(w, "llama") / f"{w['precision']}.gguf")
    idle: queue.SimpleQueue = queue.SimpleQueue()
    for _ in range(streams):
        if not (context := library.load(path, w["threads"] // streams, 8, 8 * 256)):
            raise RuntimeError("llama.cpp did not load the model")
        idle.put(ctypes.c_void_p(context))

    def forward(rows: list[Encoding]) -> np.ndarray:
        ids = np.concatenate([row.ids for row in rows], dtype=np.int32)
        lengths = np.array([len(row) for row in rows], np.int32)
        context = idle.get()
        means = np.empty((len(rows), library.width(context)), np.float32)
        if status := library.embed(context, ids.ctypes, lengths.ctypes, len(rows), means.ctypes):
            raise RuntimeError(f"llama_encode returned {status}")
        idle.put(context)
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    return forward


def batched(
    w: Workload, forward: Forward, size: int, streams: int
) -> Callable[[list[Text]], np.ndarray]:
    """Return a function from texts to results that runs `streams` sorted batches at a time."""
    encode, each = (
        tokenizer(w).encode_batch_fast,
        ThreadPoolExecutor(streams).map if streams > 1 else map,
    )

    def infer(texts: list[Text]) -> np.ndarray:
        rows = encode(texts)
        order = np.argsort([-len(row) for row in rows])
        batches = [
            [rows[i] for i in order[start : start + size]] for start in range(0, len(rows), size)
        ]
        return np.concatenate(list(each(forward, batches)))[np.argsort(order)]

    return infer


def time_inference(w: Workload, peer: Callable[[Workload, int], Forward]) -> dict[str, Any]:
    small = 8 if w["texts"] == "sentences" else 1  # a long text fills a core by itself
    variants = {"batch-8": (8, 1), "batch-32": (32, 1), f"streams-{small}": (small, w["threads"])}
    if peer is llama:  # it attends over a whole batch under a mask, so large ones are slow
        variants = {f"batch-{small}": (small, 1), f"streams-{small}": (small, w["threads"])}
    if w["threads"] == 1 and f"batch-{small}" in variants:  # a single stream is the same
        del variants[f"streams-{small}"]
    if w["texts"] == "queries":
        variants = {"batch-1": (1, 1)}
    load, calls, infer, times, outputs = cache(partial(peer, w)), workloads.calls(w), {}, {}, {}
    for name in w.get("variants", variants):
        size, streams = variants[name]
        infer[name] = batched(w, load(streams), size, streams)
        infer[name](calls[0][:4])
        times[name], outputs[name] = workloads.clock(infer[name], calls)
    best = min(times, key=times.get)
    if times[best] < 1.25 * w.get(
        "record", np.inf
    ):  # it might win: again, now that it has seen every shape
        times[best] = min(times[best], workloads.clock(infer[best], calls, w["least"])[0])
    return {"times": times, "outputs": outputs[best]}


def fit(w: Workload, chunks: int, texts: list[str], labels: list[int]) -> None:
    """Train for one epoch. A batch is padded whole, or in sorted chunks with summed gradients."""
    import torch

    torch.set_num_threads(w["threads"])
    model, rows = torch_model(w).train(), tokenizer(w).encode_batch_fast(texts)
    optimizer, targets = (
        torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True),
        torch.tensor(labels),
    )
    for batch in np.random.RandomState(0).permutation(len(rows)).reshape(-1, workloads.BATCH):
        optimizer.zero_grad()
        for chunk in np.split(np.array(sorted(batch, key=lambda i: len(rows[i]))), chunks):
            logits = model(*map(torch.from_numpy, padded([rows[i] for i in chunk])))
            (torch.nn.functional.cross_entropy(logits, targets[chunk]) / chunks).backward()
        optimizer.step()


def time_fit(w: Workload) -> dict[str, Any]:
    variants = {"padded": 1, "chunks-4": 4}
    times = {
        name: workloads.clock_fit(partial(fit, w, variants[name]), w)[0]
        for name in w.get("variants", variants)
    }
    return {"times": times, "outputs": None}


def main() -> None:
    w = json.loads(sys.argv[1])
    peers = {
        "ONNX Runtime": onnxruntime,
        "CTranslate2": ctranslate2,
        "OpenVINO": openvino,
        "PyTorch": pytorch,
        "llama.cpp": llama,
    }
    print(json.dumps(time_fit(w) if w["task"] == "fit" else time_inference(w, peers[sys.argv[2]])))


if __name__ == "__main__":
    main()
