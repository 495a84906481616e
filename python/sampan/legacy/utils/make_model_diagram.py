"""Write a config's network as a Graphviz file, for `dot -Tpng` to draw."""

import argparse
import json
from collections.abc import Iterator, Sequence

from sampan._base import files
from sampan._base.checks import check_type
from sampan._graph import display
from sampan._graph.summary import ModelConfig
from sampan._runtime.network import Record
from sampan.legacy._python2 import to_text
from sampan.legacy.trainer.config_parser import parse_config
from sampan.legacy.utils import _command

__all__ = ["main", "make_diagram", "make_diagram_from_proto"]


def make_diagram(config_file: str, dot_file: files.Path, config_arg_str: str = "") -> None:
    """Write the diagram of a config."""
    files.check_not_input(dot_file, config_file)
    make_diagram_from_proto(parse_config(config_file, config_arg_str).model_config, dot_file)


def make_diagram_from_proto(model_config: ModelConfig, dot_file: files.Path) -> None:
    """Write a box for each layer, with parameters on the edges and groups and memories dashed."""
    accepted = "a parsed config's model_config, or what layer.parse_network returns"
    check_type("make_diagram_from_proto", "model_config", model_config, ModelConfig, accepted)
    top = json.loads(model_config.SerializeToString())["layers"]
    layers = [layer for _, layer in display.nested(top)]
    nodes = {layer["name"]: f"l{number}" for number, layer in enumerate(layers)}
    edges = (
        f"{nodes[source]} -> {nodes[layer['name']]} [{style}];"
        for layer in layers
        for source, style in _edges_into(layer)
    )
    lines = ["digraph network {", "node [shape=box];", *_boxes(top, nodes), *edges, "}\n"]
    with files.replacing(files.path_name("make_diagram", dot_file)) as stream:
        stream.write("\n".join(lines).encode())


def _label(*lines: str) -> str:
    """Quote lines. Graphviz reads backslashes and entities in any label."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    quoted = (display.printable(to_text(line)).translate(escapes) for line in lines)
    return 'label="' + "\\n".join(quoted) + '"'


def _boxes(layers: list[Record], nodes: dict[str, str]) -> Iterator[str]:
    for layer in layers:
        attrs, node = layer.get("attrs") or {}, nodes[layer["name"]]
        lines = [layer["name"] + (" <==" if attrs.get("reverse") else ""), f"type={layer['type']}"]
        if layer.get("step"):
            yield f"subgraph cluster_{node} {{"
            yield f"style=dashed; {_label(*lines)};"
            yield from _boxes(layer["step"], nodes)
            yield "}"
            continue
        if (act := attrs.get("act") or layer.get("act") or "linear") != "linear":
            lines.append(f"act={act}")
        if layer.get("bias"):
            lines.append(f"bias={layer['bias']}")
        yield f"{node} [{_label(*lines)}];"


def _edges_into(layer: Record) -> Iterator[tuple[str, str]]:
    """Yield each source with its edge's attributes. A group's edges end at its step's layers."""
    attrs = layer.get("attrs") or {}
    if layer["type"] == "memory":
        yield attrs["source"], "style=dashed, constraint=false"
    inner = [attrs[key] for key in ("outer", "boot_layer", "output") if attrs.get(key)]
    for source in inner:
        yield source, _label()
    if inner or layer.get("step"):
        return
    for record in layer.get("terms") or [layer]:
        inputs, weights = record.get("inputs") or [], record.get("weights") or []
        for i, source in enumerate(inputs):
            # Weights with no input of their own, such as batch norm's, go on the last edge.
            own = weights[i:] if i == len(inputs) - 1 else weights[i : i + 1]
            yield source, _label(*filter(None, own))


def main(argv: Sequence[str]) -> None:
    """Run the command with these arguments."""
    parser = argparse.ArgumentParser(prog="sampan make_diagram", description=__doc__)
    parser.add_argument("config", help="the config file")
    parser.add_argument("dot_file", help="the file to write")
    parser.add_argument("config_args", nargs="?", default="", help="as in k1=v1,k2=v2")
    options = parser.parse_args(argv)
    make_diagram(options.config, options.dot_file, options.config_args)


if __name__ == "__main__":
    _command.run(main)
