"""What `SGD.fit` adds to the epoch loop: validation, patience and the best weights."""

import math
import os
import re
import sys
from collections.abc import Callable

from sampan import _core, event
from sampan._errors import FormatError, ModelError, warn_once
from sampan._graph.display import printable
from sampan._runtime.network import Network
from sampan._step.checkpoints import EpochRecord
from sampan._step.stepper import figures_of
from sampan.parameters import Parameters
from sampan.trainer._loop import TrainCall
from sampan.trainer._monitor import Monitor

Validate = Callable[[_core.ParameterSet], dict[str, float]]

_BEST = re.compile(r"best-([0-9]+)\.sampan")


class EarlyStopping:
    """Records the epochs of one call of `fit`. Without `validate` it does nothing else."""

    def __init__(
        self,
        network: Network,
        parameters: Parameters,
        validate: Validate | None,
        monitor: Monitor,
        patience: int | None,
    ) -> None:
        self._network, self._parameters = network, parameters
        self._validate, self._monitor, self._patience = validate, monitor, patience
        self._folder: str | None = None
        self._best: EpochRecord | None = None
        self._best_values: _core.ParameterSet | None = None
        self.records: list[EpochRecord] = []

    def begin(self, records: list[EpochRecord], folder: str | None) -> None:
        """Go on from the records of a run, whose best weights are in its checkpoint folder."""
        self.records, self._folder = records, folder
        if self._validate is None or folder is None or not records:
            return
        if best := next((one for one in records if one.epoch == records[-1].best_epoch), None):
            try:
                self._best_values = Parameters.load(self._path(best.epoch))._snapshot_for(
                    self._network
                )
                self._best = best
            except (FileNotFoundError, FormatError, ModelError) as error:
                warn_once(f"SGD.fit: only later epochs can be the best, since {error}")

    def is_over(self) -> bool:
        """Tell whether the patience has run out."""
        if self._best is None or self._patience is None:
            return False
        return self.records[-1].epoch - self._best.epoch >= max(self._patience, 1)

    def end_epoch(self, call: TrainCall, epoch: int, total: _core.MetricAccumulator) -> None:
        """Validate, and keep the weights if they are the best so far."""
        record = EpochRecord(epoch, figures_of(total) if total.samples() else {}, {}, None)
        if self._validate is None:
            self.records.append(record)
            return
        values = self._parameters._snapshot_for(self._network, averaged=True)
        record.validation = self._validate(values)
        name, _ = self._monitor.choose(record.validation)
        if math.isnan(record.validation[name]):
            warn_once(f"SGD.fit: the validation's {name} is NaN, so that epoch cannot be the best")
        if self._monitor.improves(record.validation, self._best.validation if self._best else {}):
            if self._folder is not None:
                self._save(epoch)
            self._best, self._best_values = record, values
        del values  # or the next update would copy them
        record.best_epoch = self._best.epoch if self._best else None
        self.records.append(record)
        if call.progress:
            figures = ", ".join(f"{name} {x:.4g}" for name, x in record.validation.items())
            mark = " (best so far)" if record is self._best else ""
            print(printable(f"validation: {figures}{mark}"), file=sys.stderr)
        if call.handler is not None:
            call.handler(event.EndValidation(epoch, dict(record.validation), record is self._best))

    def restore_best(self) -> bool:
        """Give the parameters the values of the best epoch. Return whether there is one."""
        if self._best_values is None:
            return False
        with self._parameters._shared.lock.held:
            for record in self._network.description["parameters"]:
                name = record["name"]
                self._parameters._assign(name, self._best_values.value(name))
        return True

    def _path(self, epoch: int) -> str:
        return os.path.join(str(self._folder), f"best-{epoch:05}.sampan")

    def _save(self, epoch: int) -> None:
        """The best before this one stays, since the newest checkpoint still refers to it."""
        os.makedirs(str(self._folder), exist_ok=True)
        self._parameters.save(self._path(epoch))
        kept = (epoch, self._best.epoch if self._best else None)
        for match in filter(None, map(_BEST.fullmatch, os.listdir(self._folder))):
            if int(match[1]) not in kept:
                os.unlink(os.path.join(str(self._folder), match[0]))
