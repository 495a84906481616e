"""The `test` job, which also predicts, extracts features and generates text."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from typing import IO

from sampan import _core
from sampan._base import files
from sampan._errors import ArgumentValueError, ModelError
from sampan._runtime import ranks
from sampan._step.stepper import Stepper
from sampan.legacy._config.result import TrainerConfig
from sampan.legacy._jobs import folders, log
from sampan.legacy._jobs.data import Data
from sampan.legacy._jobs.flags import Flags
from sampan.legacy._jobs.model import Model, Totals, log_merged, results_of
from sampan.legacy._list_files import list_lines

_SECONDS_BETWEEN_REMINDERS = 60


def evaluate(config: TrainerConfig, flags: Flags) -> None:
    """Run the test data through each of the models that the flags name."""
    model = Model(config)
    models = _models(config, flags)
    data = Data(config, is_train=False)
    data.source.shuffles = False
    with contextlib.ExitStack() as stack:
        predictions = None
        if flags.predict_output_dir:
            _check_beam_size(model, flags.beam_size)
            os.makedirs(flags.predict_output_dir, exist_ok=True)
            path = os.path.join(flags.predict_output_dir, f"rank-{ranks.rank():05}")
            predictions = stack.enter_context(files.replacing(path))
        job = None
        if flags.distribute_test:
            job = model.stepper(model.fresh_values(), flags.local)
            stack.callback(job.strategy.close)
            stack.enter_context(job.training())
        for pass_id, folder in models:
            values = model.fresh_values()
            folders.load(folder, model.description, values, flags.load_missing_parameter_strategy)
            test = _test(model, model.stepper(values), data, flags.log_period, predictions)
            figures = f"samples={test.samples} AvgCost={test.cost} Eval: {test.evals}"
            log.info(f" Pass={pass_id} {figures}")
            if job is not None:
                log_merged(job, test)


def _check_beam_size(model: Model, size: int) -> None:
    for name in model.outputs:
        if size != 1 and model.network.layers[name]["type"] == "max_id":
            raise ArgumentValueError(
                f"--beam_size is {size}, but the output {name!r} keeps one id of each row; to rank "
                "more, make the probabilities an output"
            )


def _models(config: TrainerConfig, flags: Flags) -> Iterator[tuple[int, str]]:
    if flags.model_list:
        listed = [line.strip() for line in list_lines(flags.model_list) if line.strip()]
        if not listed:
            raise ArgumentValueError(f"the --model_list {flags.model_list!r} names no model")
        return enumerate(listed)
    if folder := flags.init_model_path or config.init_model_path:
        return enumerate([folder])
    if flags.test_pass < 0:
        raise ArgumentValueError(
            "--job=test needs a model: give --init_model_path, --model_list or --test_pass"
        )
    period = flags.saving_period
    passes = range(flags.test_pass + -flags.test_pass % period, flags.num_passes, period)
    if not passes:
        raise ArgumentValueError(
            f"no saved pass is from --test_pass={flags.test_pass} up to, but not including, "
            f"--num_passes={flags.num_passes}"
        )
    save_dir = flags.save_dir or config.save_dir
    return ((number, _saved(save_dir, number, flags.test_wait)) for number in passes)


def _saved(save_dir: str, pass_id: int, waits: bool) -> str:
    folder = folders.pass_folder(save_dir, pass_id)
    seconds = 0
    while waits and not folders.is_done(folder):
        if seconds % _SECONDS_BETWEEN_REMINDERS == 0:
            log.info(f"Waiting for the parameters of pass {pass_id}")
        time.sleep(1)
        seconds += 1
    folders.require_done(folder)
    return folder


def _test(
    model: Model, stepper: Stepper, data: Data, log_period: int, predictions: IO[bytes] | None
) -> Totals:
    total = Totals(stepper)
    with data.batches() as batches:
        for batch, size in itertools.chain([data.first_of(batches)], batches):
            step = stepper.test(batch, total.batches, total.accumulator)
            total.add(model.cost_of(step) if predictions is None else 0.0, size)
            if predictions is not None:
                predictions.write(_rows(model, step).encode())
            if total.batches % log_period == 0:
                log.info(f" Batch={total.batches} samples={total.samples} AvgCost={total.cost}")
    return total


def _rows(model: Model, step: _core.TrainingStep) -> str:
    """Return a line for each row: each output's values, or else its id, followed by `;`."""
    results, columns = results_of(step), {}
    for name in model.outputs:
        fields = model.network.fields(name, results[name])
        generated = model.network.core.results_per_sample(name)
        values, ids = None if generated else fields["value"], fields["id"]
        rows, item = (ids, "%d") if values is None else (values, "%g")
        if rows is None:
            raise ModelError(f"the output {name!r} has nothing to write to --predict_output_dir")
        rows = rows[:, None] if rows.ndim == 1 else rows
        pattern = " ".join([item] * rows.shape[1]) + ";"
        columns[name] = [pattern % tuple(row) for row in rows.tolist()]
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{name!r} has {len(column)}" for name, column in columns.items())
        raise ModelError(f"--predict_output_dir needs as many rows in each output, but {counts}")
    return "".join("".join(row) + "\n" for row in zip(*columns.values(), strict=True))
