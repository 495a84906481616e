"""Estimators for everyday tasks, in the manner of scikit-learn."""

from typing import Any

from sampan._base.files import Path, path_name
from sampan._errors import FormatError
from sampan._model import Model
from sampan.tasks import _demo_model
from sampan.tasks._estimator import Estimator
from sampan.tasks._recommender import Recommender
from sampan.tasks._report import Report
from sampan.tasks._table_estimators import TableClassifier, TableRegressor
from sampan.tasks._tagger import Tagger
from sampan.tasks._text_classifier import TextClassifier

__all__ = [
    "Recommender",
    "Report",
    "TableClassifier",
    "TableRegressor",
    "Tagger",
    "TextClassifier",
    "load",
]


def load(path: Path) -> Any:
    """Return the estimator that `save` wrote. Raises FormatError if the file is anything else."""
    title = f"the file {path_name('tasks.load', path)!r}"
    if (estimator := _estimator_in(Model.load(path), title)) is None:
        raise FormatError(
            f"{title} holds a model that is no task's; read it with Model.load or pretrained.load"
        )
    return estimator


def _estimator_in(model: Model, title: str) -> Estimator | None:
    """Return the estimator whose `model_` this is, if any. `title` names its file."""
    metadata = model.metadata if isinstance(model.metadata, dict) else {}
    if "task" not in metadata and (task := _demo_model.task_of(metadata)):
        metadata["task"] = task
    task = metadata.get("task")
    if not isinstance(task, dict):
        return None
    kind: Any = globals()[task["type"]] if task.get("type") in __all__ else None
    if not (isinstance(kind, type) and issubclass(kind, Estimator)):
        raise FormatError(f"{title} holds a {task.get('type')}, which this version lacks")
    return kind._from_model(model, title)
