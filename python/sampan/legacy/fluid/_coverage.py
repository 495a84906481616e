"""The errors for the parts of Fluid that Sampan does not run."""

from collections.abc import Callable
from typing import NoReturn

from sampan._errors import ModelNotImplementedError

SEE_MANUAL = "The manual's page on Fluid lists what runs"


class MissingNameError(ModelNotImplementedError, AttributeError):
    """A name that Fluid may have had, and that Sampan lacks."""


def missing_names(module: str) -> Callable[[str], NoReturn]:
    """Return the `__getattr__` of a public module."""
    public = module.replace("sampan.legacy", "paddle", 1)

    def refuse(name: str) -> NoReturn:
        raise MissingNameError(f"Sampan does not have {public}.{name}. {SEE_MANUAL}")

    return refuse


def require_defaults(who: str, **changed: object) -> None:
    """Refuse the options whose flags are true, which Sampan has only at their defaults."""
    for name, is_changed in changed.items():
        if is_changed:
            raise ModelNotImplementedError(
                f"{who}: Sampan supports only the default value of {name}. {SEE_MANUAL}"
            )
