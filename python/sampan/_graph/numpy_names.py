"""NumPy's functions by name, and what stands for each of them on layers."""

from sampan._base.checks import Checks
from sampan._errors import ModelTypeError

# The ufuncs that the operators of NumPy's arrays call, each with the method of a right operand.
REFLECTED = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "power": "__rpow__",
    "matmul": "__rmatmul__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "greater": "__lt__",
    "greater_equal": "__le__",
    "equal": "__eq__",
    "not_equal": "__ne__",
}

# fmt: off
_IN_OP = (
    "clip", "exp", "log", "log1p", "max", "maximum", "mean", "min", "minimum", "reciprocal",
    "reshape", "sqrt", "square", "stack", "sum", "tanh", "transpose", "where",
)
_OPERATORS = {
    "add": "+", "subtract": "-", "negative": "-", "multiply": "*", "divide": "/", "power": "**",
    "matmul": "@", "dot": "@", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=", "equal": "==", "not_equal": "!=", "logical_and": "&", "logical_or": "|",
    "logical_not": "~",
}
_RENAMED = {
    "absolute": "abs", "fabs": "abs", "amax": "max", "amin": "min", "concatenate": "concat",
    "expit": "sigmoid",
}
# fmt: on
FUNCTIONS = {name: name for name in _IN_OP} | _RENAMED


def refusal(function: str, title: str) -> Exception:
    """Return the error for a function of NumPy that was given the layer with this title."""
    if function in FUNCTIONS:
        cure = f"sampan.op.{FUNCTIONS[function]}"
    elif function in _OPERATORS:
        cure = f"the operator {_OPERATORS[function]}"
    else:
        cure = "its operators and methods, such as @ and sum, or the functions of sampan.op"
    return Checks(f"numpy.{function}").error(
        f"{title} has no numbers until a batch comes; use {cure}", ModelTypeError
    )
