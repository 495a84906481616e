"""The settings that an archive stores beside each parameter, for model converters."""

# ruff: noqa: N802, N999

import copy
import dataclasses
from typing import Any

from sampan._errors import ArgumentValueError, FormatError
from sampan._formats import parameter_config
from sampan._formats.parameter_config import UpdateHook as ParameterUpdaterHookConfig
from sampan.legacy._python2 import to_bytes, to_text

__all__ = ["ParameterConfig", "ParameterUpdaterHookConfig"]

_FIELDS = [field.name for field in dataclasses.fields(parameter_config.ParameterConfig)]


class ParameterConfig(parameter_config.ParameterConfig):
    """The message, with its fields as attributes: `name`, `size`, the list `dims` and others."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _FIELDS:
            raise AttributeError(f"ParameterConfig has no field {name!r}")
        super().__setattr__(name, to_text(value))

    def IsInitialized(self) -> bool:
        """Tell whether the required fields, `name` and `size`, are set."""
        return bool(self.name and self.size)

    def HasField(self, field_name: str) -> bool:
        """Tell whether a field differs from its default."""
        return bool(self._value(field_name) != ParameterConfig()._value(field_name))

    def ClearField(self, field_name: str) -> None:
        """Give a field its default."""
        setattr(self, field_name, ParameterConfig()._value(field_name))

    def CopyFrom(self, other_msg: parameter_config.ParameterConfig) -> None:
        """Take over all fields of another message."""
        for name in _FIELDS:
            setattr(self, name, copy.deepcopy(getattr(other_msg, name)))

    def SerializeToString(self) -> bytes:
        """Return the message as an archive stores it."""
        if not self.IsInitialized():
            raise ArgumentValueError("ParameterConfig: name and size must be set")
        whole = dataclasses.replace(self, dims=[int(extent) for extent in self.dims])
        return whole.encode()

    def ParseFromString(self, serialized: bytes | str) -> int:
        """Take over a stored message, and return its length."""
        message = to_bytes(serialized)
        try:
            self.CopyFrom(parameter_config.ParameterConfig.decode(message))
        except ValueError as error:
            raise FormatError(f"ParameterConfig: the message is damaged ({error})") from None
        return len(message)

    def _value(self, name: str) -> Any:
        if name not in _FIELDS:
            raise ArgumentValueError(f"ParameterConfig has no field {name!r}")
        return getattr(self, name)
