"""Prepare one workload for the peers, off the clock: export_encoders.py WORKLOAD_JSON.

Converts the model for each peer, and records the workload's arithmetic and its float32 outputs in
transformers.
"""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import gguf
import nncf
import numpy as np
import openvino as ov
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

import encoder_workloads as workloads
import time_encoder_peers as peers
from encoder_workloads import Workload

EXAMPLE = (
    torch.ones(2, 7, dtype=torch.int64),
    torch.tensor([[1] * 7, [1] * 4 + [0] * 3]),
    torch.zeros(2, 7, dtype=torch.int64),
)


def export_tokenizer(w: Workload, folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(w["model"]).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(256 if w["model"] == workloads.MINILM else 512)
    tokenizer.save(str(folder / "tokenizer.json"))


def export_onnxruntime(w: Workload, folder: Path) -> None:
    # The fusions miss "sdpa".
    model, plain = (
        peers.torch_model(w, attention="eager"),
        str(folder / "plain.onnx"),
    )
    torch.onnx.export(
        model,
        EXAMPLE,
        plain,
        input_names=peers.INPUTS,
        opset_version=17,
        dynamo=False,
        dynamic_axes={name: {0: "batch", 1: "length"} for name in peers.INPUTS},
    )
    config, options = model.net.config, FusionOptions("bert")
    options.enable_skip_layer_norm = options.enable_bias_skip_layer_norm = (
        False  # slower than its parts on a CPU
    )
    fused = optimize_model(
        plain, "bert", config.num_attention_heads, config.hidden_size, options, opt_level=0
    )
    Path(plain).unlink()
    if fused.get_fused_operator_statistics()["Attention"] != config.num_hidden_layers:
        raise RuntimeError("ONNX Runtime did not fuse attention, which would flatter us")
    fused.save_model_to_file(str(folder / "float32.onnx"))
    # reduce_range: 7-bit weights, because 8-bit ones saturate on processors without VNNI
    quantize_dynamic(
        folder / "float32.onnx",
        folder / "int8.onnx",
        ["MatMul", "Attention"],
        per_channel=True,
        reduce_range=True,
        extra_options={"DefaultTensorType": 1},
    )


def export_openvino(w: Workload, folder: Path) -> None:
    model = ov.convert_model(peers.torch_model(w), example_input=EXAMPLE, input=[[-1, -1]] * 3)
    ov.save_model(model, folder / "float32.xml", compress_to_fp16=False)
    kinds = {"pairs": 16} if w["model"] == workloads.RERANKER else {"sentences": 32, "reviews": 2}
    texts = [text for kind, count in kinds.items() for text in workloads.corpus(kind)[-count:]]
    samples = [peers.padded([row]) for row in peers.tokenizer(w).encode_batch(texts)]
    # The counterpart of reduce_range.
    options = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    model = nncf.quantize(
        model,
        nncf.Dataset(samples),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(samples),
        advanced_parameters=options,
    )
    ov.save_model(model, folder / "int8.xml", compress_to_fp16=False)


def export_ctranslate2(w: Workload, folder: Path) -> None:
    ctranslate2.converters.TransformersConverter(w["model"]).convert(str(folder), force=True)
    weights = peers.torch_model(w).net.state_dict()  # it converts no classification head
    np.savez(
        folder / "head.npz",
        **{name: array.numpy() for name, array in weights.items() if "classifier" in name},
    )


def export_llama(w: Workload, folder: Path) -> None:
    """Write a BERT as GGUF files, with no vocabulary since the peers share one tokenizer."""
    net = peers.torch_model(w).net
    config = net.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config.num_hidden_layers)
    kinds = gguf.GGMLQuantizationType
    for precision, kind in (("float32", kinds.F32), ("int8", kinds.Q8_0)):
        file = gguf.GGUFWriter(folder / f"{precision}.gguf", "bert")
        file.add_block_count(config.num_hidden_layers)
        file.add_context_length(config.max_position_embeddings)
        file.add_embedding_length(config.hidden_size)
        file.add_feed_forward_length(config.intermediate_size)
        file.add_head_count(config.num_attention_heads)
        file.add_layer_norm_eps(config.layer_norm_eps)
        file.add_causal_attention(False)
        file.add_tokenizer_model("none")
        file.add_vocab_size(config.vocab_size)
        file.add_token_type_count(config.type_vocab_size)
        for name, tensor in net.state_dict().items():
            if not name.startswith("pooler"):
                stored = kind if tensor.ndim == 2 and name.startswith("encoder") else kinds.F32
                values = gguf.quantize(tensor.numpy(), stored)
                file.add_tensor(
                    names.get_name(name, (".weight", ".bias")), values, raw_dtype=stored
                )
        file.write_header_to_file()
        file.write_kv_data_to_file()
        file.write_tensors_to_file()
        file.close()


def export_once(export: Callable[[Workload, Path], None], w: Workload) -> None:
    folder = peers.cached(w, export.__name__.removeprefix("export_"))
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        export(w, partial)
        partial.rename(folder)


def gflop(w: Workload, lengths: np.ndarray) -> float:
    """Count the layers' matrix products on real tokens. Training does three times as many."""
    config = transformers.AutoConfig.from_pretrained(w["model"])
    width, inner = (
        config.hidden_size,
        getattr(config, "intermediate_size", None) or config.hidden_dim,
    )
    layer = lengths.sum() * (4 * width**2 + 2 * width * inner) + (lengths**2).sum() * 2 * width
    return 2 * layer * config.num_hidden_layers * (3 if w["task"] == "fit" else 1) / 1e9


def main() -> None:
    w = {**json.loads(sys.argv[1]), "precision": "float32"}
    export_once(export_tokenizer, w)
    texts, outputs = workloads.texts(w), None
    if w["task"] != "fit":
        for export in (export_onnxruntime, export_openvino, export_ctranslate2):
            export_once(export, w)
        if w["task"] == "embed":
            export_once(export_llama, w)
        outputs = peers.batched(w, peers.pytorch(w, 1), 8, 1)(texts).tolist()
    lengths = np.array([len(row) for row in peers.tokenizer(w).encode_batch(texts)])
    print(
        json.dumps({"tokens": int(lengths.sum()), "gflop": gflop(w, lengths), "outputs": outputs})
    )


if __name__ == "__main__":
    main()
