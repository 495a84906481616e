"""Estimators for everyday tasks, in the manner of scikit-learn."""

from sampan._base.files import Path, path_name
from sampan._errors import FormatError
from sampan._model import Model
from sampan.tasks._text_classifier import TextClassifier

__all__ = ["TextClassifier", "load"]


def load(path: Path) -> TextClassifier:
    """Return the estimator that `save` wrote. Raises FormatError if the file is anything else."""
    title = f"the file {path_name('tasks.load', path)!r}"
    model = Model.load(path)
    task = model.metadata.get("task") if isinstance(model.metadata, dict) else None
    if not isinstance(task, dict):
        raise FormatError(
            f"{title} holds a model that is no task's; read it with Model.load or pretrained.load"
        )
    if task.get("type") != TextClassifier.__name__:
        raise FormatError(f"{title} holds a {task.get('type')}, which this version lacks")
    return TextClassifier._from_model(model, title)
