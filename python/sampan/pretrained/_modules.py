"""What the files of sentence-transformers say: how a text's tokens become its vector."""

import posixpath
from typing import Any, NamedTuple

from sampan._base.checks import integer
from sampan.pretrained._source import Source

MEAN: dict[str, Any] = {"type": "Pooling", "modes": ["mean"]}

# Older files have a flag for each mode, and join the results in this order.
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_TORCH_ACTIVATIONS = {
    "Identity": "linear",
    "Tanh": "tanh",
    "ReLU": "relu",
    "GELU": "gelu",
    "SiLU": "silu",
}
_SETTINGS_FILES = [
    f"sentence_{name}_config.json" for name in ("bert", "roberta", "distilbert", "xlm-roberta")
]
# Settings of the Transformer module that would change its result.
_UNSUPPORTED = (
    *("model_args", "model_kwargs", "config_args", "config_kwargs"),
    *("processing_kwargs", "tokenizer_name_or_path", "query_expansion"),
)


class Pipeline(NamedTuple):
    """A model's modules."""

    folder: str  # of the encoder's own files
    modules: list[dict[str, Any]]  # those after the encoder; each may name a folder as its "path"
    tokenizer_settings: dict[str, Any]  # they outrank tokenizer_config.json
    lowercase: bool = False
    prompt: str = ""


def read_pipeline(source: Source) -> Pipeline:
    """Read modules.json and the files that it names. Without it, a vector is the tokens' mean."""
    entries = source.json("modules.json", list)
    if not entries:
        return Pipeline("", [MEAN], {})
    with source.interpreting("modules.json or a file that it names"):
        kinds = [_kind(source, entry["type"]) for entry in entries]
        if kinds[:2] not in (["Transformer"], ["Transformer", "Pooling"]) or (
            {"Transformer", "Pooling"} & set(kinds[2:])
        ):
            raise source.error(
                f"modules.json lists {', '.join(kinds)}, but must start with its one Transformer "
                "and its one Pooling"
            )
        general = source.json("config_sentence_transformers.json")
        prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name")) or ""
        modules = [
            _module(source, kind, entry["path"], bool(prompt))
            for kind, entry in zip(kinds[1:], entries[1:], strict=True)
            if kind != "Dropout"
        ] or [MEAN]
        if (size := general.get("truncate_dim")) is not None:
            size = integer("config_sentence_transformers.json", "truncate_dim", size, 1)
            modules.append({"type": "Truncate", "size": size})
        folder = entries[0]["path"]
        settings = _transformer_settings(source, folder)
        overrides = dict(settings.get("processor_kwargs") or settings.get("tokenizer_args") or {})
        if settings.get("max_seq_length") is not None:
            overrides.setdefault("model_max_length", settings["max_seq_length"])
        lowercase = bool(settings.get("do_lower_case"))
        return Pipeline(folder, modules, overrides, lowercase, str(prompt))


def _kind(source: Source, path: str) -> str:
    known = ("Transformer", "Pooling", "Dense", "LayerNorm", "Dropout", "Normalize")
    kind = path.rpartition(".")[2]
    if not path.startswith("sentence_transformers."):
        raise source.error(f"the module {path} is remote code, which is never run")
    if kind not in known:
        raise source.error(f"the module {path} is not supported, but only {', '.join(known)}")
    return kind


def _transformer_settings(source: Source, folder: str) -> dict[str, Any]:
    for name in _SETTINGS_FILES:
        if settings := source.json(posixpath.join(folder, name)):
            for key in filter(settings.get, _UNSUPPORTED):
                raise source.error(f"{name} sets {key}, which is not supported")
            return dict(settings)
    return {}


def _module(source: Source, kind: str, path: str, has_prompt: bool) -> dict[str, Any]:
    file = posixpath.join(path, "config.json")
    given = source.json(file, required=kind != "Normalize")
    for key in ("module_input_name", "module_output_name"):
        if given.get(key) not in (None, "sentence_embedding"):
            raise source.error(f"the {key} in {file} is {given[key]!r}, which is not supported")
    module: dict[str, Any] = {"type": kind, "path": path}
    if kind == "Pooling":
        if has_prompt and not given.get("include_prompt", True):
            raise source.error(f"{file} turns include_prompt off, which is not supported")
        flagged = [mode for mode, flag in _POOLING_FLAGS.items() if given.get(flag)]
        modes = given.get("pooling_mode") or flagged or "mean"
        module["modes"] = [modes] if isinstance(modes, str) else list(modes)
        if not _POOLING_FLAGS.keys() >= set(module["modes"]):
            raise source.error(f"the pooling_mode in {file} is {modes!r}, which is not supported")
    elif kind == "Dense":
        function = given.get("activation_function", "torch.nn.Tanh")
        name = function.rpartition(".")[2]
        if not function.startswith("torch.nn.") or name not in _TORCH_ACTIVATIONS:
            raise source.error(f"the activation in {file} is {function}, which is not supported")
        module.update(
            size=integer(file, "out_features", given["out_features"], 1),
            bias=bool(given.get("bias", True)),
            activation=_TORCH_ACTIVATIONS[name],
            residual=bool(given.get("use_residual")),
        )
    return module
