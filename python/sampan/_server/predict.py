"""`POST /predict`."""

import dataclasses
from typing import Any

from starlette.exceptions import HTTPException

from sampan._base.checks import show
from sampan._server.endpoint import Endpoint, Run
from sampan._server.limits import MOST_RANKED, Limits
from sampan._server.messages import INTEGER, Argument, Schema, array, check_inputs, record


class Predictor:
    """A kind of model, as `/predict` and the page see it."""

    kind: str  # a few words for people
    input: Schema
    output: Schema
    ranks = False  # whether it takes `top`

    def check(self, inputs: list[Any], limits: Limits) -> None:
        """Refuse what can be refused before it is queued."""

    def outputs(self, inputs: list[Any], top: int | None) -> list[Any]:
        """Return a JSON value for each input, which does not depend on the other inputs."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class _Outputs:
    """Unlike two partial functions, two of these can be equal, and so share a batch."""

    predictor: Predictor
    top: int | None

    def __call__(self, inputs: list[Any]) -> list[Any]:
        return self.predictor.outputs(inputs, self.top)


class Predict(Endpoint):
    """Give an output for each input."""

    path = "/predict"

    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        self._predictor, self._limits = predictor, limits
        self.response = record(outputs=array(predictor.output))
        self.arguments = {
            "inputs": Argument(
                array(predictor.input), "a list, even of one input", "What to predict for.", True
            )
        }
        if predictor.ranks:
            self.arguments["top"] = Argument(
                {**INTEGER, "minimum": 1},
                "an integer of at least 1",
                "How many of the best classes or items to list.",
            )

    async def answer(self, given: dict[str, Any], run: Run) -> Any:
        """Return the outputs in the order of the inputs."""
        inputs, top = given["inputs"], given.get("top")
        check_inputs("inputs", inputs, self._limits)
        if top is not None and top * len(inputs) > MOST_RANKED:
            raise HTTPException(
                413,
                f"top is {show(top)} for {len(inputs):,} inputs, but the limit of their product "
                f"is {MOST_RANKED:,}",
            )
        self._predictor.check(inputs, self._limits)
        return {"outputs": await run(_Outputs(self._predictor, top), inputs)}
