"""A description as a table and as a picture. Layers' names are users' text, and are escaped."""

import html
import math
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sampan._base.extras import require
from sampan._base.files import replacing
from sampan._errors import ArgumentValueError, Error

Record = dict[str, Any]

_PICTURE_FORMATS = ("svg", "png", "pdf", "dot", "gv")
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: object) -> str:
    """Spell out the characters that would break a line or steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


class Table(str):
    """Text that a prompt shows without quotes, and a notebook as a table."""

    __slots__ = ("_html",)
    _html: str

    def __new__(cls, text: str, markup: str) -> "Table":
        self = super().__new__(cls, text)
        self._html = markup
        return self

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def _repr_html_(self) -> str:
        return self._html


class Picture:
    """A diagram that a notebook shows."""

    def __init__(self, svg: str) -> None:
        self._svg = svg

    def __repr__(self) -> str:
        return "<A diagram; outside a notebook, give Model.diagram a path>"

    def _repr_svg_(self) -> str:
        return self._svg


def route(description: Record) -> str:
    """Name a network's inputs and outputs."""
    inputs, outputs = (", ".join(description[key]) for key in ("inputs", "outputs"))
    return printable(f"from {inputs} to {outputs}")


def table(rows: Sequence[Sequence[object]], numeric: Collection[int], caption: str) -> Table:
    """Lay out rows, of which the first is the header. Numeric columns are set to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines, marked = [], []
    for number, row in enumerate(cells):
        padded = (
            cell.rjust(widths[i]) if i in numeric else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        )
        lines.append("  ".join(padded).rstrip())
        tag = "td" if number else "th"
        marked += ["<tr>"] + [
            f'<{tag} style="text-align:{"right" if i in numeric else "left"};white-space:pre">'
            f"{html.escape(cell)}</{tag}>"
            for i, cell in enumerate(row)
        ]
        marked.append("</tr>")
    markup = f"<table>{''.join(marked)}</table><p>{html.escape(caption)}</p>"
    return Table("\n".join([*lines, caption]), markup)


def parameter_count(sizes: Collection[int]) -> str:
    """Say how many numbers there are in arrays of these sizes."""
    counts = {"parameter": sum(sizes), "array": len(sizes)}
    return " in ".join(f"{n:,} {noun}{'' if n == 1 else 's'}" for noun, n in counts.items())


def summary(description: Record) -> Table:
    """List the layers. A shared parameter counts for the first layer that uses it."""
    sizes = {record["name"]: math.prod(record["dims"]) for record in description["parameters"]}
    total = parameter_count(sizes.values())
    levels = description.get("levels") or {}
    rows: list[Sequence[object]] = [("layer", "type", "level", "size", "parameters", "inputs")]
    for depth, layer in nested(description["layers"]):
        count = sum(sizes.pop(name, 0) for name in _parameters_of(layer))
        rows.append(
            (
                "  " * depth + layer["name"],
                _kind(layer),
                levels.get(layer["name"], ""),
                f"{layer['size']:,}" if layer.get("size") else "",
                f"{count:,}" if count else "",
                ", ".join(layer.get("inputs") or ()),
            )
        )
    return table(rows, (2, 3, 4), total)


def draw(description: Record, path: str) -> None:
    """Write a picture in the format that the path's suffix names."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in _PICTURE_FORMATS:
        raise ArgumentValueError(
            f"Model.diagram: {path!r} must end in one of .{', .'.join(_PICTURE_FORMATS)}"
        )
    picture = render(description, suffix)
    with replacing(path) as stream:
        stream.write(picture)


def render(description: Record, suffix: str) -> bytes:
    """Return the contents of a picture's file."""
    graphviz = require("graphviz", "diagrams", "Model.diagram")
    graph = _graph(graphviz, description)
    try:
        return bytes(
            graph.source.encode() if suffix in ("dot", "gv") else graph.pipe(format=suffix)
        )
    except graphviz.ExecutableNotFound:
        raise Error(
            "Model.diagram needs the program dot to draw; install Graphviz, or give a path that "
            "ends in .dot"
        ) from None


def _graph(graphviz: Any, description: Record) -> Any:
    layers = [layer for _, layer in nested(description["layers"])]
    nodes = {layer["name"]: f"n{number}" for number, layer in enumerate(layers)}
    levels = description.get("levels") or {}

    def label(*lines: str) -> Any:
        # Graphviz reads backslashes and entities in any label.
        escaped = (printable(line).replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
        return graphviz.nohtml("\\n".join(escaped))

    def add(graph: Any, members: list[Record]) -> None:
        for layer in members:
            name = layer["name"]
            if layer.get("step"):
                with graph.subgraph(name=f"cluster_{nodes[name]}") as group:
                    group.attr(label=label(name, _kind(layer)), style="dashed")
                    add(group, layer["step"])
                continue
            level = f", level {levels[name]}" if levels.get(name) else ""
            graph.node(
                nodes[name],
                label(name, _kind(layer), f"size {layer.get('size') or 0:,}{level}"),
                peripheries="2" if name in description["outputs"] else None,
                shape="ellipse" if layer["type"] == "data" else None,
            )

    graph = graphviz.Digraph(node_attr={"shape": "box", "fontname": "Helvetica"})
    add(graph, description["layers"])
    for layer in layers:
        attrs, head = layer.get("attrs") or {}, nodes[layer["name"]]
        if layer["type"] == "memory":
            graph.edge(nodes[attrs["source"]], head, style="dashed", constraint="false")
        # Edges into and out of a group end at the layers of its step.
        inner = [attrs[key] for key in ("outer", "boot_layer", "output") if attrs.get(key)]
        for source in dict.fromkeys(
            [] if layer.get("step") else inner or layer.get("inputs") or []
        ):
            graph.edge(nodes[source], head)
    return graph


def nested(layers: list[Record], depth: int = 0) -> Iterator[tuple[int, Record]]:
    for layer in layers:
        yield depth, layer
        yield from nested(layer.get("step") or [], depth + 1)


def _kind(layer: Record) -> str:
    act = layer.get("act") or "linear"
    return str(layer["type"]) + ("" if act == "linear" else f", {act}")


def _parameters_of(layer: Record) -> Iterator[str]:
    for record in [layer, *(layer.get("terms") or ())]:
        yield from filter(None, [*(record.get("weights") or ()), record.get("bias")])
