"""How small objects show themselves at a prompt."""

import inspect


def as_call(owner: object) -> str:
    """Return the call that makes `owner`, from the attributes that are named as its arguments."""
    shown = []
    for name, argument in inspect.signature(type(owner)).parameters.items():
        value = getattr(owner, name, argument.default)
        if value is not argument.default and repr(value) != repr(argument.default):
            shown.append(f"{name}={value!r}")
    return f"{type(owner).__name__}({', '.join(shown)})"
