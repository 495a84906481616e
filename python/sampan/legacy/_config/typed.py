"""Giving a config's data layers the types that only its data knows."""

import json
from collections.abc import Mapping
from typing import Any

from sampan._graph.layer import DATA_KINDS
from sampan.data_type import InputType


def with_types(description: Mapping[str, Any], types: Mapping[str, InputType]) -> dict[str, Any]:
    """Return a copy of a description whose data layers have these kinds and levels."""
    typed: dict[str, Any] = json.loads(json.dumps(description))
    for layer in typed["layers"]:
        if layer["type"] == "data" and (given := types.get(layer["name"])) is not None:
            kind = {"kind": DATA_KINDS[given.type], "level": given.seq_type}
            layer["attrs"] = {**(layer.get("attrs") or {}), **kind}
    return typed
