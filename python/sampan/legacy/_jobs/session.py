"""Training batch by batch, with the log lines, tests and saves of `sampan train`."""

import os
from typing import TYPE_CHECKING

import numpy as np

from sampan import _core
from sampan._errors import ArgumentValueError, DataError
from sampan._graph.kinds import require_costs
from sampan._step.stepper import Stepper
from sampan._step.strategy import Strategy
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._jobs import folders, log
from sampan.legacy._jobs.data import Data
from sampan.legacy._jobs.flags import Flags
from sampan.legacy._jobs.model import Model, Totals, log_merged

if TYPE_CHECKING:
    from sampan.cluster._pserver.strategy import ServerStrategy


class Session:
    """One run of passes on a config's network.

    Args:
        config: Its data sources are not read.
        flags: Those of the process.
        values: The parameters to change; by default, new ones.

    Attributes:
        test_data: If it is set, tests run on it after each pass and as the flags say.
    """

    def __init__(
        self, config: TrainerConfig, flags: Flags, values: _core.ParameterSet | None = None
    ) -> None:
        self.model = Model(config)
        self.values = self.model.fresh_values() if values is None else values
        self.test_data: Data | None = None
        self.pass_id: int = flags.start_pass or config.start_pass
        self.save_dir: str = flags.save_dir or config.save_dir
        self._init_model_path: str | None = flags.init_model_path or config.init_model_path
        self._config_files = [_contents(path) for path in config.config_files]
        self._flags = flags
        self._averages = config.opt_config.average_window > 0
        self._check_flags()

        self.stepper = self.model.stepper(self.values, flags.local or flags.job == "checkgrad")
        self.strategy = self.stepper.strategy
        self._servers = (
            _table_keepers(self.strategy) if flags.loadsave_parameters_in_pserver else None
        )
        for warning in self.stepper.core.warnings():
            log.warning(warning)
        self._has_begun = False
        self.tester, self._test = self.stepper, Totals(self.stepper)
        self._pass, self._period, self._averaged = (Totals(self.stepper) for _ in range(3))
        self._saves_in_pass = 0

    @property
    def batches(self) -> int:
        """The number of updates in this pass."""
        return self._pass.batches

    def initialize(self) -> None:
        """Load the model that `init_model_path` or `start_pass` names, if any."""
        folder = self._init_model_path
        if not folder and self.pass_id > 0:
            folder = folders.pass_folder(self.save_dir, self.pass_id - 1)
        if not folder or self.strategy.rank > 0:  # the others get trainer 0's values
            return
        if not self._init_model_path:
            folders.require_done(folder)
        strategy = self._flags.load_missing_parameter_strategy
        tables = [] if self._servers is None else list(self._servers.tables)
        folders.load(folder, self.model.description, self.values, strategy, tables)
        if self._servers is not None:
            self._servers.load_tables(os.path.abspath(folder))

    def start_train(self) -> None:
        """Begin, unless that is done."""
        if not self._has_begun:
            self.strategy.begin_training(False)
            self._has_begun = True

    def finish_train(self, error: BaseException | None = None) -> None:
        """End the run, and tell the other trainers of the job."""
        log.end_dots()
        if self._has_begun:
            self._has_begun = False
            self.strategy.end_training(error)

    def start_pass(self) -> None:
        """Begin the pass `pass_id`."""
        self.start_train()
        self._pass, self._period, self._averaged = (Totals(self.stepper) for _ in range(3))
        self._saves_in_pass = 0

    def train_batch(self, batch: _core.Batch, size: int) -> _core.TrainingStep:
        """Make an update from a batch that counts as `size` samples."""
        require_costs(self.model.objective, self.model.outputs)
        flags, stepper, total = self._flags, self.stepper, self._pass
        number = total.batches + 1
        if self._averages and flags.average_test_period and self.strategy.rank == 0:
            self._test_average(batch, size, total.batches % flags.average_test_period)
        step = stepper.forward(batch, True, self.pass_id, total.batches)
        stepper.backward(step)
        cost = self.model.cost_of(step)
        if _is_due(number, flags.show_parameter_stats_period):
            self._show_parameters(step)
        if size != step.accumulator().samples():
            step.set_gradients(step.gradients(), size)
        stepper.update(step, total.accumulator)
        total.add(cost, size)
        self._period.add(cost, size)
        self._period.add_counts(step.accumulator())
        self._after_batch(number)
        return step

    def finish_pass(self) -> None:
        """Log, test and save. A local pass without a batch does not count."""
        flags, total = self._flags, self._pass
        if not total.batches and flags.local:
            return
        self.strategy.end_pass(self.pass_id)
        log.info(
            f" Pass={self.pass_id} Batch={total.batches} samples={total.samples} "
            f"AvgCost={total.cost} Eval: {total.evals}"
        )
        self._run_test(merge=flags.distribute_test)
        if self.pass_id % flags.saving_period == 0 and self._save(None) and flags.save_only_one:
            folders.remove(folders.pass_folder(self.save_dir, self.pass_id - flags.saving_period))
        self.pass_id += 1

    def start_test(self) -> None:
        """Begin a test, of the averaged values if averaging is on."""
        self.tester = self._averaged_model() if self._averages else self.stepper
        self._test = Totals(self.stepper)

    def test_batch(self, batch: _core.Batch, size: int) -> _core.TrainingStep:
        """Count a batch in the test."""
        step = self.tester.test(batch, self._test.batches, self._test.accumulator)
        self._test.add(self.model.cost_of(step), size)
        return step

    def finish_test(self, merge: bool = False) -> None:
        """Log the test. With `merge`, which all trainers must agree on, also that of the job."""
        test, self.tester = self._test, self.stepper
        if not test.batches:
            raise DataError("the test data has no samples")
        if merge:  # first, since scripts expect the save right after the test's line
            log_merged(self.stepper, test)
        log.info(f" Test samples={test.samples} cost={test.cost} Eval: {test.evals}")

    def _check_flags(self) -> None:
        flags = self._flags
        if self._averages and flags.average_test_period % flags.log_period:
            raise ArgumentValueError(
                f"--average_test_period is {flags.average_test_period}, but must be a multiple of "
                f"--log_period, which is {flags.log_period}"
            )

    def _after_batch(self, number: int) -> None:
        flags, total, period = self._flags, self._pass, self._period
        if number % flags.log_period == 0:
            log.info(
                f" Batch={number} samples={total.samples} AvgCost={total.cost} "
                f"CurrentCost={period.cost} Eval: {total.evals} CurrentEval: {period.evals}"
            )
            self._period = Totals(self.stepper)
        elif _is_due(number, flags.dot_period):
            log.dot()
        if (averaged := self._averaged).batches and _is_due(number, flags.average_test_period):
            log.info(f" Averaged parameter: cost={averaged.cost} Eval: {averaged.evals}")
            self._averaged = Totals(self.stepper)
        if _is_due(number, flags.test_period):
            self._run_test()
        every = flags.saving_period_by_batches
        if every and number > every * (self._saves_in_pass + 1) and not self.strategy.rank:
            self._saves_in_pass += 1
            self.strategy.before_save()
            self._run_test()
            self._save(self._saves_in_pass)

    def _run_test(self, merge: bool = False) -> None:
        if self.test_data is not None:
            self.start_test()
            with self.test_data.batches() as batches:
                for batch, size in batches:
                    self.test_batch(batch, size)
            self.finish_test(merge)

    def _test_average(self, batch: _core.Batch, size: int, position: int) -> None:
        if position >= self._flags.average_test_period - self._flags.log_period:
            step = self._averaged_model().test(batch, 0, self._averaged.accumulator)
            self._averaged.add(self.model.cost_of(step), size)

    def _averaged_model(self) -> Stepper:
        strategy = self.strategy
        strategy.before_save()
        values = self.values.snapshot()
        for name, size in self.model.trained().items():
            values.set(name, strategy.saved_value(name, 0, size))
        return self.model.stepper(values)

    def _save(self, part: int | None) -> bool:
        strategy, description = self.strategy, self.model.description
        if not strategy.saves():
            return False
        folders.prepare(self.save_dir, description)
        folder = folders.pass_folder(self.save_dir, self.pass_id, part)
        strategy.before_save()
        log.info(f"Saving parameters to {folder}")
        with folders.writing(folder, self._config_files) as hidden:
            tables = [] if self._servers is None else list(self._servers.tables)
            folders.write_values(hidden, description, strategy.saved_part, tables)
            if self._servers is not None:
                self._servers.save_tables(hidden)
        return True

    def _show_parameters(self, step: _core.TrainingStep) -> None:
        gradients = step.gradients()
        for name in self.model.trained():
            self.strategy.fetch(name)
            value = np.abs(self.values.value(name).view())
            gradient = np.abs(gradients[name].view()) if name in gradients else np.zeros(1)
            log.info(
                f"{name:20} avg_abs_val={value.mean():<11g} max_val={value.max():<11g} "
                f"avg_abs_grad={gradient.sum() / value.size:<11g} "
                f"max_grad={gradient.max(initial=0):<11g}"
            )


def _table_keepers(strategy: Strategy) -> "ServerStrategy":
    from sampan.cluster._pserver.strategy import ServerStrategy

    if not isinstance(strategy, ServerStrategy):
        raise ArgumentValueError("--loadsave_parameters_in_pserver needs parameter servers")
    return strategy


def _is_due(number: int, period: int) -> bool:
    return period > 0 and number % period == 0


def _contents(path: str) -> tuple[str, bytes]:
    with open(path, "rb") as file:
        return os.path.basename(path), file.read()
