"""What scikit-learn expects of an estimator's settings."""

import inspect
from typing import Any, TypeVar

from sampan._errors import ArgumentValueError, Error

_Self = TypeVar("_Self", bound="Estimator")


class NotFittedError(Error, ValueError, AttributeError):
    """An estimator was used before `fit`. With these bases, `hasattr` tells whether it was."""


class Estimator:
    """Keeps each argument of its constructor, unchecked, as the attribute of that name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments. None is an estimator, so `deep` adds nothing."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self: _Self, **params: Any) -> _Self:
        """Change some of the constructor's arguments for the next `fit`, and return self."""
        known = self.get_params()
        if unknown := sorted(params.keys() - known.keys()):
            raise ArgumentValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}, but only "
                + ", ".join(known)
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = self.get_params().items()
        shown = (f"{name}={value!r}" for name, value in given if value != defaults[name].default)
        return f"{type(self).__name__}({', '.join(shown)})"
