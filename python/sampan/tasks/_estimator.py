"""What all estimators share: their settings, their file, and an output object for each input."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from sampan._base.checks import integer, real, show
from sampan._base.files import Path
from sampan._errors import ArgumentValueError, DataError, Error
from sampan._feed.columns import items_of
from sampan._formats import model_file
from sampan._model import Model
from sampan.reader._columns import fold

_Self = TypeVar("_Self", bound="Estimator")

Kind = Literal["text", "number", "category", "list"]  # of a column; a list holds categories
Record = dict[str, Any]


class NotFittedError(Error, ValueError, AttributeError):
    """An estimator was used before `fit`. With these bases, `hasattr` tells whether it was."""


class Settings(NamedTuple):
    """The arguments that every estimator takes, once they are checked."""

    epochs: int | None
    batch_size: int | None
    validation: float
    seed: int


def cells_of(row: Mapping[Any, Any], columns: Collection[str]) -> Mapping[str, Any]:
    """Return a row's cells by column. A key in another letter case counts if it is the only one."""
    if all(name in row for name in columns):
        return row
    alike: dict[str, list[Any]] = {}
    for key in (key for key in row if key not in columns):
        alike.setdefault(fold(str(key)), []).append(key)
    keys = {name: [name] if name in row else alike.get(fold(name), []) for name in columns}
    return {name: row[found[0]] for name, found in keys.items() if len(found) == 1}


class Estimator:
    """Keeps each argument of its constructor, unchecked, as the attribute of that name.

    A subclass keeps all that it has learnt in `_fit`, and defines `input_columns_`, `_records`,
    `_export` and `_restore`.
    """

    epochs: int | None
    batch_size: int | None
    validation: float
    seed: int
    _fit: Any = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments. None is an estimator, so `deep` adds nothing."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self: _Self, **params: Any) -> _Self:
        """Change some of the constructor's arguments for the next `fit`, and return self."""
        known = self.get_params()
        if unknown := sorted(params.keys() - known.keys()):
            raise ArgumentValueError(
                f"{type(self).__name__} has no parameter {unknown[0]!r}, but only "
                + ", ".join(known)
            )
        vars(self).update(params)
        return self

    @property
    def input_columns_(self) -> dict[str, Kind]:
        """The columns of an input row, each a 'text', a 'number', a 'category' or a 'list'."""
        raise NotImplementedError

    def predict_records(self, inputs: Iterable[Any], top: int | None = None) -> list[Record]:
        """Return a dict that JSON can hold for each input, as `sampan predict` and `serve` do.

        Args:
            inputs: Rows, as dicts that have the `input_columns_`, in any letter case. If there is
                only one column, the bare values will do.
            top: How many of the best classes or items to list.
        """
        columns = self.input_columns_
        top = None if top is None else integer(self._who, "top", top, 1)
        rows = []
        for number, row in enumerate(items_of(self._who, "inputs", inputs)):
            if not isinstance(row, Mapping):
                if len(columns) > 1:
                    raise DataError(
                        f"{self._who}: input {number} is {show(row)}, but must be a row with the "
                        f"columns {show(list(columns))}"
                    )
                row = dict.fromkeys(columns, row)
            cells = cells_of(row, columns)
            for name in (name for name in columns if name not in cells):
                raise DataError(
                    f"{self._who}: input {number} has no column {name!r}, but only "
                    + show(list(row))
                )
            rows.append(cells)
        return self._records({name: [row[name] for row in rows] for name in columns}, top)

    @property
    def model_(self) -> Model:
        """The network underneath. Its metadata holds the settings and all preprocessing."""
        trained, state = self._export()
        task = {"type": self._who, "params": self._saved_params(), **state}
        metadata = {**(trained.metadata or {}), "task": task}
        return Model._over(trained._network, trained._inference._values, metadata)

    def save(self, path: Path) -> None:
        """Write one model file, which `tasks.load` reads with no other file and no network."""
        self.model_.save(path)

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = ((name, repr(value)) for name, value in self.get_params().items())
        shown = (f"{name}={text}" for name, text in given if text != repr(defaults[name].default))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # only scikit-learn calls this

        kind = getattr(self, "_estimator_type", None)
        return utils.Tags(
            estimator_type=kind,
            target_tags=utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags(multi_label=True)
            if kind == "classifier"
            else None,
            regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
            input_tags=utils.InputTags(one_d_array=True, string=True, allow_nan=True),
        )

    def _records(self, columns: Mapping[str, Any], top: int | None) -> list[Record]:
        """Return a dict for each row of the `input_columns_`, which are lists or Arrow arrays."""
        raise NotImplementedError

    def _export(self) -> tuple[Model, Record]:
        """Return the trained model, and what else JSON must hold of `_fit`."""
        raise NotImplementedError

    def _restore(self, model: Model, state: Record, title: str) -> Any:
        """Return `_fit`, from what `_export` gave. `title` names the file."""
        raise NotImplementedError

    def _saved_params(self) -> Record:
        """Return the constructor's arguments as JSON can hold them."""
        return self.get_params()

    @classmethod
    def _loaded_params(cls, saved: Record) -> Record:
        """Undo `_saved_params`."""
        return saved

    @classmethod
    def _from_model(cls: type[_Self], model: Model, title: str) -> _Self:
        with model_file.interpreting(title):
            task = model.metadata["task"]
            estimator = cls(**cls._loaded_params(task["params"]))
            vars(estimator)["_fit"] = estimator._restore(model, task, title)
        return estimator

    @property
    def _who(self) -> str:
        return type(self).__name__

    def _settings(self) -> Settings:
        epochs, batch_size = (
            None if value is None else integer(self._who, name, value, 1)
            for name, value in (("epochs", self.epochs), ("batch_size", self.batch_size))
        )
        accepted = "at least 0 and below 1"
        validation = real(self._who, "validation", self.validation, accepted, lambda x: 0 <= x < 1)
        seed = integer(self._who, "seed", self.seed, 0, 2**64 - 1)
        return Settings(epochs, batch_size, validation, seed)

    def _fitted(self) -> Any:
        if self._fit is None:
            raise NotFittedError(f"this {self._who} is not fitted yet; call fit first")
        return self._fit
