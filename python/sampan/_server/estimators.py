"""What `/predict` gives for a task's model."""

from typing import Any

from starlette.exceptions import HTTPException

from sampan._base.checks import show
from sampan._server.limits import Limits
from sampan._server.messages import INTEGER, NUMBER, TEXT, Schema, array, record
from sampan._server.predict import Predictor
from sampan.tasks._estimator import Estimator, cells_of

_CATEGORY: Schema = {"type": ["string", "number", "boolean", "null"]}
_COLUMNS: dict[str, Schema] = {
    "text": TEXT,
    "number": {"type": ["number", "string", "null"]},
    "category": _CATEGORY,
    "list": array(_CATEGORY) | {"type": ["array", "string", "null"]},
}
_NAME: Schema = {"type": ["string", "integer", "boolean"]}
_CLASSES = record(label={"anyOf": [_NAME, array(_NAME)]}, score={"anyOf": [NUMBER, array(NUMBER)]})
_CLASSES["properties"]["top"] = array(record(label=_NAME, score=NUMBER))
# Of each estimator, the schema of a record and whether it takes `top`.
_RECORDS = {
    "TextClassifier": (_CLASSES, True),
    "TableClassifier": (_CLASSES, True),
    "TableRegressor": (record(value=NUMBER), False),
    "Tagger": (
        record(spans=array(record(start=INTEGER, end=INTEGER, label=_NAME, text=TEXT))),
        False,
    ),
    "Recommender": (record(items=array(_NAME)), True),
}


class TaskPredictor(Predictor):
    """Gives an estimator's own records, as `sampan predict` does."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self.kind = estimator, type(estimator).__name__
        self.output, self.ranks = _RECORDS[self.kind]
        self._columns = columns = {
            name: _COLUMNS[kind] | {"title": kind}
            for name, kind in estimator.input_columns_.items()
        }
        row = {"type": "object", "properties": columns, "required": list(columns)}
        self.input = {"anyOf": [row, *columns.values()]} if len(columns) == 1 else row

    def check(self, inputs: list[Any], limits: Limits) -> None:
        """Refuse an object as a cell, which no kind of column holds."""
        for number, row in enumerate(inputs):
            if not (isinstance(row, dict) and dict in map(type, row.values())):
                continue
            for name, cell in cells_of(row, self._columns).items():
                if name in self._columns and isinstance(cell, dict):
                    raise HTTPException(
                        400,
                        f"inputs[{number}] has the object {show(cell)} in the column {name!r}, "
                        f"which must hold a {self._columns[name]['title']}",
                    )

    def outputs(self, inputs: list[Any], top: int | None) -> list[Any]:
        """Return a record for each text or row."""
        return self._estimator.predict_records(inputs, top)
