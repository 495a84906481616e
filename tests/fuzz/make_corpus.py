"""Write a folder of sound inputs for each fuzz target, from the conformance networks.

usage: python -m fuzz.make_corpus FOLDER   (with tests/ on the path)
"""

import io
import json
import math
import struct
import sys
import warnings
from pathlib import Path

import conformance_networks
import sampan as paddle
from file_layout import VERSION_2, take_apart
from sampan.utils.merge_model import _write_merged

# Larger networks would take most of the time.
MOST_NUMBERS = 20_000
NETWORKS_AS_FILES = ("generation/rnn_beam_2", "generation/lstm_with_boot_layer")


def essentials(value):
    """Drop what lowering never reads, so that mutations go to the rest."""
    if isinstance(value, list):
        return [essentials(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: essentials(item)
        for key, item in value.items()
        if key not in ("where", "evaluators", "extra_outputs")
        and not key.startswith("initial_")
        and item not in (None, [], {})
    }


def inputs():
    """Yield the target, name and bytes of each."""
    for name in conformance_networks.CASES:
        outputs, parameters, _, _ = conformance_networks.build(name)
        if sum(math.prod(parameters.get_shape(key)) for key in parameters) > MOST_NUMBERS:
            continue
        topology = paddle.topology.Topology(outputs)
        description = essentials(json.loads(topology.proto().SerializeToString()))
        yield "description", name, json.dumps(description, separators=(",", ":")).encode()
        if name in NETWORKS_AS_FILES:
            merged = io.BytesIO()
            _write_merged(topology, parameters, merged)
            yield "merged_model", name, merged.getvalue()
            yield "model_file", name, paddle.Model(outputs, parameters).__getstate__()
    for path in sorted(VERSION_2.glob("*.sampan")):
        yield "model_file", path.stem, path.read_bytes()
        description = json.loads(take_apart(path.read_bytes())[0]["__metadata__"]["description"])
        compact = json.dumps(essentials(description), separators=(",", ":"))
        yield "description", "transformer", compact.encode()
    yield "value_file", "float", struct.pack("<IIQ6f", 0, 4, 6, *range(6))
    yield "value_file", "double", struct.pack("<IIQ6d", 0, 8, 6, *range(6))
    yield "value_file", "huge", struct.pack("<IIQ6d", 0, 8, 2**61, *range(6))


def main(folder):
    warnings.simplefilter("ignore")
    seen = set()
    for target, name, data in inputs():
        if data not in seen:
            seen.add(data)
            (folder / target).mkdir(parents=True, exist_ok=True)
            (folder / target / name.replace("/", "-")).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
