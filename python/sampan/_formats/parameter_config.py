"""A parameter's settings, and their protobuf form in the classic archives."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from sampan._formats.protobuf import (
    BYTES,
    DOUBLE,
    VARINT,
    decode_fields,
    decode_varints,
    encode_field,
    signed,
)

_WIRE_TYPES = {int: VARINT, bool: VARINT, float: DOUBLE, str: BYTES}
_DIMS, _UPDATE_HOOKS = 9, 20
# The original writes these even at their defaults.
_ALWAYS_WRITTEN = {
    "name",
    "size",
    "initial_mean",
    "initial_std",
    "initial_strategy",
    "initial_smart",
}


@dataclass
class UpdateHook:
    """A pruning hook."""

    type: str = "pruning"
    sparsity_ratio: float = 0.6


@dataclass
class ParameterConfig:
    """The message ParameterConfig. An attribute's position, from 1, is its field number."""

    name: str = ""
    size: int = 0
    learning_rate: float = 1.0
    momentum: float = 0.0
    initial_mean: float = 0.0
    initial_std: float = 0.01
    decay_rate: float = 0.0
    decay_rate_l1: float = 0.0
    dims: list[int] = field(default_factory=list)
    device: int = -1
    initial_strategy: int = 0
    initial_smart: bool = False
    num_batches_regularization: int = 1
    is_sparse: bool = False
    format: str = ""
    sparse_remote_update: bool = False
    gradient_clipping_threshold: float = 0.0
    is_static: bool = False
    para_id: int = 0
    update_hooks: list[UpdateHook] = field(default_factory=list)
    need_compact: bool = False
    sparse_update: bool = False
    is_shared: bool = False
    parameter_block_size: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The dims, or one row if there are none."""
        return tuple(self.dims) or (1, self.size)

    @classmethod
    def from_description(cls, record: Mapping[str, Any]) -> "ParameterConfig":
        """Return the settings of an entry in a description's `parameters`."""
        config = cls(size=math.prod(record["dims"]), dims=list(record["dims"]))
        for name, kind, _ in _SCALARS.values():
            if record.get(name) is not None:
                setattr(config, name, kind(record[name]))
        if record.get("sparsity_ratio") is not None:
            config.update_hooks.append(UpdateHook(sparsity_ratio=record["sparsity_ratio"]))
        return config

    def to_description(self) -> dict[str, Any]:
        """Return an entry for a description's `parameters`."""
        settings = {
            name: getattr(self, name)
            for name, _, default in _SCALARS.values()
            if name != "size" and getattr(self, name) != default
        }
        if self.update_hooks:
            settings["sparsity_ratio"] = self.update_hooks[0].sparsity_ratio
        return {"dims": list(self.shape)} | {
            name: value
            for name, value in settings.items()
            if not isinstance(value, float) or math.isfinite(value)  # JSON has no others
        }

    def encode(self) -> bytes:
        """Return the protobuf message."""
        parts = {
            number: encode_field(number, kind(getattr(self, name)))
            for number, (name, kind, default) in _SCALARS.items()
            if name in _ALWAYS_WRITTEN or getattr(self, name) != default
        }
        parts[_DIMS] = b"".join(encode_field(_DIMS, extent) for extent in self.dims)
        parts[_UPDATE_HOOKS] = b"".join(
            encode_field(
                _UPDATE_HOOKS,
                encode_field(1, hook.type) + encode_field(2, float(hook.sparsity_ratio)),
            )
            for hook in self.update_hooks
        )
        return b"".join(parts[number] for number in sorted(parts))

    @classmethod
    def decode(cls, message: bytes) -> "ParameterConfig":
        """Parse a protobuf message, skipping unknown fields. Raises ValueError if it is damaged."""
        config = cls()
        for number, wire, payload in decode_fields(message):
            if number in _SCALARS:
                name, kind, _ = _SCALARS[number]
                setattr(config, name, _decode_scalar(kind, wire, payload))
            elif number == _DIMS and wire == BYTES:  # packed
                config.dims += decode_varints(payload)
            elif number == _DIMS:
                config.dims.append(_decode_scalar(int, wire, payload))
            elif number == _UPDATE_HOOKS and wire == BYTES:
                config.update_hooks.append(_decode_hook(payload))
        return config


_SCALARS: dict[int, tuple[str, type, object]] = {
    number: (attribute.name, type(attribute.default), attribute.default)
    for number, attribute in enumerate(fields(ParameterConfig), start=1)
    if number not in (_DIMS, _UPDATE_HOOKS)
}


def _decode_scalar(kind: type, wire: int, payload: Any) -> Any:
    if wire != _WIRE_TYPES[kind]:
        raise ValueError(f"a field of type {kind.__name__} has the wire type {wire}")
    if kind is str:
        return payload.decode()
    if kind is float:
        return struct.unpack("<d", payload)[0]
    return kind(signed(payload))


def _decode_hook(message: bytes) -> UpdateHook:
    hook = UpdateHook()
    for number, wire, payload in decode_fields(message):
        if number == 1:
            hook.type = _decode_scalar(str, wire, payload)
        elif number == 2:
            hook.sparsity_ratio = _decode_scalar(float, wire, payload)
    return hook
