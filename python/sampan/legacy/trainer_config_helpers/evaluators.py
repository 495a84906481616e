"""The functions of `sampan.evaluator`, each with `_evaluator` appended."""

import os
from typing import Any

from sampan import evaluator
from sampan._graph.layer import Evaluator, Layer
from sampan.legacy._python2 import to_text

_NAMES = {f"{name}_evaluator": getattr(evaluator, name) for name in evaluator.__all__}
globals().update(_NAMES)
__all__ = list(_NAMES)


def seqtext_printer_evaluator(
    input: Layer,
    result_file: str | os.PathLike[str],
    id_input: Layer | None = None,
    dict_file: str | os.PathLike[str] | None = None,
    delimited: bool | None = None,
    name: str | None = None,
) -> Evaluator:
    """`evaluator.seqtext_printer`. Where `input` is an output, `id_input` becomes an input."""
    result_file, dict_file = _path(result_file), _path(dict_file)
    result = evaluator.seqtext_printer(input, result_file, id_input, dict_file, delimited, name)
    printed, *ids = result.parents
    for layer in ids:
        printed._add_need(layer)
    return result


def _path(path: Any) -> Any:
    return to_text(path) if isinstance(path, str) else path  # Python 2 gives the name's bytes
