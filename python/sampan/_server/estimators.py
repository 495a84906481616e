"""What `/predict` gives for a task's model."""

from typing import Any

from sampan._server.messages import TEXT, Schema, array
from sampan._server.predict import Predictor
from sampan.tasks._classifier import Classifier
from sampan.tasks._estimator import Estimator
from sampan.tasks._recommender import Recommender

_CATEGORY: Schema = {"type": ["string", "integer", "boolean", "null"]}
_COLUMNS: dict[str, Schema] = {
    "text": TEXT,
    "number": {"type": ["number", "null"]},
    "category": _CATEGORY,
    "list": array(_CATEGORY) | {"type": ["array", "null"]},
}


class TaskPredictor(Predictor):
    """Gives an estimator's own records, as `sampan predict` does."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self.kind = estimator, type(estimator).__name__
        self.ranks = isinstance(estimator, Classifier | Recommender)
        columns = {
            name: _COLUMNS[kind] | {"title": kind}
            for name, kind in estimator.input_columns_.items()
        }
        row = {"type": "object", "properties": columns, "required": list(columns)}
        self.input = {"anyOf": [row, *columns.values()]} if len(columns) == 1 else row
        self.output = {"type": "object"}

    def outputs(self, inputs: list[Any], top: int | None) -> list[Any]:
        """Return a record for each text or row."""
        return self._estimator.predict_records(inputs, top)
