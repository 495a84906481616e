"""Whether two descriptions compute the same costs, whatever their layers are called."""

import reprlib
from collections.abc import Collection, Iterator

from sampan._runtime.network import Record, _all_layers

_LINKS = ("inputs", "source", "outer", "boot_layer", "output", "outputs")  # they name layers
_IMMATERIAL = ("name", "where", "device", "error_clipping", "attrs", "terms", "step")


def first_difference(
    saved: Record, own: Record, is_first_release: bool, grown: Collection[tuple[int, int]] = ()
) -> str | None:
    """Say where a checkpoint's network differs from a trainer's, or return None.

    Sampan 0.1 recorded some arguments in other ways. For its checkpoints, one that only one of the
    two records is no difference, and neither is the `coeff` of `rank_cost`, which was always 1.
    A size may have changed as the rows of a table have: `grown` has their old and new numbers.
    """
    if len(saved["outputs"]) != len(own["outputs"]):
        return f"it has {len(saved['outputs'])} costs, and this one {len(own['outputs'])}"
    old_layers, new_layers = (
        {layer["name"]: layer for layer in _all_layers(one["layers"])} for one in (saved, own)
    )
    pending = list(zip(saved["outputs"], own["outputs"], strict=True))
    seen = set()
    while pending:
        if (pair := pending.pop()) in seen:
            continue
        seen.add(pair)
        layer = new_layers[pair[1]]
        old, new = dict(_arguments(old_layers[pair[0]])), dict(_arguments(layer))
        for key in new | old:
            was, now = old.get(key), new.get(key)
            was_fixed = (layer["type"], key) == ("rank_cost", "argument coeff")
            if is_first_release and (None in (was, now) or was_fixed):
                continue
            if key.rpartition(" ")[2] in _LINKS and len(_names(was)) == len(_names(now)):
                pending += zip(_names(was), _names(now), strict=True)
            elif was != now and not (key.endswith("size") and (was, now) in grown):
                return (
                    f"the {key} of {layer['type']} layer {layer['name']!r} is {reprlib.repr(now)}, "
                    f"but was {reprlib.repr(was)}"
                )
    return None


def _arguments(layer: Record) -> Iterator[tuple[str, object]]:
    yield "type", layer["type"]
    if layer["type"] == "data":
        yield "name", layer["name"]
    yield from ((key, value) for key, value in layer.items() if key not in _IMMATERIAL)
    attrs = layer.get("attrs") or {}
    yield from ((f"argument {key}", attrs[key]) for key in attrs if key not in _IMMATERIAL)
    for number, term in enumerate(layer.get("terms") or ()):
        yield from ((f"term {number}'s {key}", value) for key, value in _arguments(term))


def _names(link: object) -> list[object]:
    return link if isinstance(link, list) else [] if link is None else [link]
