"""Activations: the function that a layer applies last, given as `act=activation.Relu()`."""

from sampan._base.checks import check_type

__all__ = [
    "Abs",
    "BRelu",
    "Base",
    "Exp",
    "Gelu",
    "Identity",
    "Linear",
    "Log",
    "Reciprocal",
    "Relu",
    "STanh",
    "SequenceSoftmax",
    "Sigmoid",
    "Silu",
    "SoftRelu",
    "SoftSign",
    "Softmax",
    "Sqrt",
    "Square",
    "Tanh",
]


class Base:
    """The base of all activations.

    Args:
        name: The engine's name for the function, such as 'tanh'.
        support_hppl: Whether LSTM and GRU cells accept it.
    """

    def __init__(self, name: str, support_hppl: bool) -> None:
        self.name = name
        self.support_hppl = support_hppl

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Identity(Base):
    """y = x. Also called `Linear`."""

    def __init__(self) -> None:
        super().__init__("linear", True)


class Sigmoid(Base):
    """y = 1 / (1 + exp(-x)), with x first limited to [-40, 13]."""

    def __init__(self) -> None:
        super().__init__("sigmoid", True)


class Tanh(Base):
    """y = tanh(x)."""

    def __init__(self) -> None:
        super().__init__("tanh", True)


class STanh(Base):
    """The scaled tanh, y = 1.7159 tanh(2x / 3)."""

    def __init__(self) -> None:
        super().__init__("stanh", False)


class Relu(Base):
    """y = max(x, 0)."""

    def __init__(self) -> None:
        super().__init__("relu", True)


class BRelu(Base):
    """The bounded ReLU, y = min(max(x, 0), 24)."""

    def __init__(self) -> None:
        super().__init__("brelu", False)


class SoftRelu(Base):
    """y = ln(1 + exp(x)), with x first limited to [-40, 40]."""

    def __init__(self) -> None:
        super().__init__("softrelu", False)


class Abs(Base):
    """y = abs(x)."""

    def __init__(self) -> None:
        super().__init__("abs", False)


class Square(Base):
    """y = x * x."""

    def __init__(self) -> None:
        super().__init__("square", False)


class Exp(Base):
    """y = exp(x)."""

    def __init__(self) -> None:
        super().__init__("exponential", False)


class Log(Base):
    """y = ln(x), for positive x."""

    def __init__(self) -> None:
        super().__init__("log", False)


class Sqrt(Base):
    """y = sqrt(x), for positive x."""

    def __init__(self) -> None:
        super().__init__("sqrt", False)


class Reciprocal(Base):
    """y = 1 / x."""

    def __init__(self) -> None:
        super().__init__("reciprocal", False)


class SoftSign(Base):
    """y = x / (1 + abs(x))."""

    def __init__(self) -> None:
        super().__init__("softsign", False)


class Gelu(Base):
    """y = x * Phi(x), where Phi is the standard normal distribution function, as in BERT.

    Args:
        approximate: Take (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2 for Phi(x).
    """

    def __init__(self, approximate: bool = False) -> None:
        check_type("activation.Gelu", "approximate", approximate, bool)
        super().__init__("gelu_tanh" if approximate else "gelu", False)

    def __repr__(self) -> str:
        return "Gelu()" if self.name == "gelu" else "Gelu(approximate=True)"


class Silu(Base):
    """y = x * sigmoid(x)."""

    def __init__(self) -> None:
        super().__init__("silu", False)


class Softmax(Base):
    """y = exp(x) / sum(exp(x)), within each row."""

    def __init__(self) -> None:
        super().__init__("softmax", False)


class SequenceSoftmax(Base):
    """Softmax over the steps of each innermost sequence, for a layer of size 1."""

    def __init__(self) -> None:
        super().__init__("sequence_softmax", False)


Linear = Identity
