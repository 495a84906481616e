"""Asks the engine for the shape of a layer's output, so that no rule for sizes is written twice."""

import json
from collections.abc import Sequence
from typing import Any

from sampan._graph.layer import Holds, Layer


def output_shape(record: dict[str, Any], inputs: Sequence[Layer]) -> tuple[tuple[int, ...], bool]:
    """Return the dims of a layer or a term, and whether it has rows. Misfits are a ModelError."""
    from sampan import _core

    # An op's operands have one level. A memory's is not known yet, so it takes that of the others.
    levels = [x._row.level for x in inputs if x._row.has_rows and record["type"].startswith("op.")]
    assumed_level = next((level for level in levels if level is not None), None)
    layers = [*(_stand_in(x, assumed_level) for x in inputs), record]
    dims, has_rows = _core.output_shape(
        json.dumps({"layers": layers}, default=lambda layer: layer.full_name)
    )
    return tuple(dims), has_rows


def _stand_in(x: Layer, assumed_level: int | None) -> dict[str, Any]:
    attrs = {
        "dims": x._row.dims,
        "rowless": not x._row.has_rows,
        "values": x._row.holds is not Holds.IDS,
        "ids": x._row.holds is not Holds.VALUES,
        "level": assumed_level if x._row.level is None else x._row.level,
    }
    size = x._row.width
    return {"name": x, "type": x.layer_type, "where": x._where, "size": size, "attrs": attrs}
