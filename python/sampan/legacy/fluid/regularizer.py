"""Weight decay, as a term that is added to the gradient."""

from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._helper import LayerHelper
from sampan.legacy.fluid.framework import Variable

__all__ = ["L1Decay", "L1DecayRegularizer", "L2Decay", "L2DecayRegularizer"]


class L2Decay:
    """Adds the coefficient times the parameter."""

    def __init__(self, regularization_coeff: float = 0.0) -> None:
        self.regularization_coeff = float(regularization_coeff)

    def __call__(self, parameter: Variable, gradient: Variable) -> Variable:
        """Return the gradient with the term."""
        if self.regularization_coeff == 0:
            return gradient
        helper = LayerHelper("regularization")
        term = helper.op(
            "scale", {"X": self._direction(helper, parameter)}, scale=self.regularization_coeff
        )
        return helper.op("sum", {"X": [gradient, term]})

    def _direction(self, helper: LayerHelper, parameter: Variable) -> Variable:
        return parameter


class L1Decay(L2Decay):
    """Adds the coefficient times the parameter's sign."""

    def _direction(self, helper: LayerHelper, parameter: Variable) -> Variable:
        return helper.op("sign", {"X": parameter})


L1DecayRegularizer, L2DecayRegularizer = L1Decay, L2Decay

__getattr__ = missing_names(__name__)
