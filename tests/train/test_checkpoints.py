"""Checkpoints: a resumed run equals an unbroken one, however it was stopped."""

import io
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import resumable_run
import sampan as paddle
import small_models
from conformance import harness
from conformance.feed import Feed
from conformance_networks import CASES
from resumable_run import BATCHES, adam, averaged_adagrad, build, reader
from sampan._step.network_difference import first_difference
from sampan.event import BeginIteration, EndForwardBackward, EndIteration, EndPass
from small_models import bag, line, plain_descent, train, values_of

STATEFUL = "^evaluators/|^optimizers/(default|model_average|sparse)|ctc_error|detection_map"


def run(model, passes, also=lambda event: None, **options):
    """Train, and return what the handler saw and what the trainer would save."""
    seen = []

    def on_event(event):
        if isinstance(event, EndIteration | EndPass):
            seen.append({key: value for key, value in vars(event).items() if key != "gm"})
        also(event)

    model.trainer.train(reader, passes, on_event, **options)
    saved = io.BytesIO()
    model.trainer.save_parameter_to_tar(saved)
    return seen, (values_of(model.parameters), saved.getvalue())


def at(kind, pass_id, batch_id, action):
    def on_event(event):
        place = type(event), event.pass_id, getattr(event, "batch_id", None)
        if place == (kind, pass_id, batch_id):
            action()

    return on_event


def crash():
    raise RuntimeError("the power fails")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_momentum_goes_on_in_a_new_process(tmp_path):
    """Fault D1. The weights alone would give 0.36."""
    model = line(paddle.optimizer.Momentum(momentum=0.9, learning_rate=0.1))
    train(model, [(1, 1)])
    model.trainer.save_checkpoint(tmp_path / "c")
    program = f"""
import sys
sys.path.insert(0, {os.path.dirname(small_models.__file__)!r})
from small_models import *
model = line(paddle.optimizer.Momentum(momentum=0.9, learning_rate=0.1))
model.trainer.load_checkpoint(sys.argv[1])
train(model, [(1, 1)])
print(model.w())
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "c"])
    assert float(printed) == pytest.approx(0.54)


@pytest.mark.parametrize("optimizer", [adam, averaged_adagrad])
@pytest.mark.parametrize(
    ("place", "events_before"),
    [
        ((BeginIteration, 0, 0), 0),
        ((EndIteration, 0, 2), 3),
        ((EndPass, 0, None), BATCHES + 1),
        ((EndForwardBackward, 1, 3), BATCHES + 4),
        ((EndIteration, 1, BATCHES - 1), 2 * BATCHES + 1),
    ],
)
def test_a_resumed_run_has_the_same_bits_and_reports(optimizer, place, events_before, tmp_path):
    events, result = run(build(optimizer), 3)
    first = build(optimizer)
    save = at(*place, lambda: first.trainer.save_checkpoint(tmp_path / "c"))
    assert run(first, 3, save) == (events, result)

    second = build(optimizer, seed=2)
    second.trainer.load_checkpoint(tmp_path / "c")
    assert run(second, 3 - events[events_before]["pass_id"]) == (events[events_before:], result)


@pytest.mark.filterwarnings("ignore::UserWarning")  # some cases use options without effect
@pytest.mark.parametrize("name", [n for n in CASES if re.search(STATEFUL, n)])
def test_every_optimizer_and_evaluator_resumes(name, tmp_path):
    def attempt(resume):
        with paddle.scope():
            feed = Feed(paddle, np.random.RandomState(0))
            case = CASES[name](paddle, feed)
            costs = case.costs or [harness._probe(paddle, case.outputs)]
        batches, metrics = [feed.batch(size) for size in (5, 3, 4)], []
        parameters = paddle.parameters.create(costs + case.extra_layers)
        trainer = harness._make_trainer(paddle, case, costs, parameters)

        def on_event(event):
            if isinstance(event, EndPass):
                metrics.append(event.metrics)
            at(EndIteration, 0, 1, lambda: trainer.save_checkpoint(tmp_path / "c"))(event)

        if resume:
            trainer.load_checkpoint(tmp_path / "c")
        trainer.train(lambda: batches, 2, on_event, feed.feeding)
        return metrics, values_of(parameters)

    assert attempt(resume=False) == attempt(resume=True)


def test_a_checkpoint_from_before_any_training_starts_from_the_beginning(tmp_path):
    first = build()
    first.trainer.save_checkpoint(tmp_path / "c")
    expected = run(first, 1)
    second = build()
    run(second, 1)
    second.trainer.load_checkpoint(tmp_path / "c")
    build()  # seeds the generators
    assert run(second, 1) == expected


def test_only_the_next_train_resumes(tmp_path):
    model = build()
    run(model, 2)
    model.trainer.save_checkpoint(tmp_path / "c")
    model.trainer.load_checkpoint(tmp_path / "c")
    assert [run(model, 1)[0][0]["pass_id"] for _ in range(2)] == [2, 0]


def test_a_folder_resumes_and_keeps_the_last_three(tmp_path, caplog):
    events, result = run(build(), 3)
    options = {"checkpoint_dir": tmp_path / "new" / "run", "checkpoint_every": 2}
    with pytest.raises(RuntimeError):
        run(build(), 3, at(EndIteration, 1, 4, crash), **options)
    folder = options["checkpoint_dir"]
    assert names_in(folder) == [f"checkpoint-00001-0000000{n}.sampan" for n in (0, 2, 4)]
    (folder / ".sampan-12-345.partial").touch()
    (folder / "notes").touch()

    assert run(build(seed=2), 3, **options) == (events[BATCHES + 5 :], result)
    assert "Resuming from" in caplog.text
    assert "pass 1, batch 4" in caplog.text
    assert names_in(folder)[2:] == ["checkpoint-00003-00000000.sampan", "notes"]
    assert run(build(seed=2), 3, **options) == ([], result)


def test_a_run_that_dies_in_its_end_of_pass_handler_calls_it_again(tmp_path):
    with pytest.raises(RuntimeError):
        run(build(), 1, at(EndPass, 0, None, crash), checkpoint_dir=tmp_path, checkpoint_every=1)
    assert run(build(), 1, checkpoint_dir=tmp_path)[0] == run(build(), 1)[0][-1:]


def test_damaged_checkpoints_are_passed_over_but_never_for_a_fresh_start(tmp_path):
    _, result = run(build(), 3, checkpoint_dir=tmp_path)
    for name in names_in(tmp_path)[1:]:
        os.truncate(tmp_path / name, 5000)
    with pytest.warns(UserWarning, match="passing over.*cut short"):
        events, resumed = run(build(seed=2), 3, checkpoint_dir=tmp_path)
    assert (events[0]["pass_id"], resumed) == (1, result)

    for path in tmp_path.iterdir():
        os.truncate(path, 0)
    with pytest.raises(paddle.FormatError, match=r"no checkpoint in .* is sound"):
        run(build(), 3, checkpoint_dir=tmp_path)


def test_a_folder_that_is_removed_during_the_run_is_made_again(tmp_path):
    folder = tmp_path / "run"
    run(build(), 2, at(EndIteration, 1, 0, lambda: shutil.rmtree(folder)), checkpoint_dir=folder)
    assert names_in(folder) == ["checkpoint-00002-00000000.sampan"]


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    trained = bag()
    train(trained, [([1, 2], 0)])
    trained.trainer.save_checkpoint(tmp_path / "c")
    others = [
        (line(), paddle.ModelError, "has no parameter"),
        (bag(paddle.optimizer.Adam()), paddle.ModelError, "'momentum'.*'adam'.*Parameters.load"),
        (bag(paddle.optimizer.Momentum(momentum=0.5)), paddle.FormatError, "velocity"),
    ]
    for model, error, message in others:
        before = values_of(model.parameters)
        with pytest.raises(error, match=message):
            model.trainer.load_checkpoint(tmp_path / "c")
        assert values_of(model.parameters) == before
    assert values_of(paddle.parameters.Parameters.load(tmp_path / "c")) == values_of(
        trained.parameters
    )


@pytest.mark.parametrize("sparse", [True, False])
def test_sparse_update_must_be_as_it_was(sparse, tmp_path):
    """Once every row had been touched the sizes agreed, and rows took each other's state."""
    first = bag(paddle.optimizer.AdaGrad(), sparse_update=sparse)
    train(first, [([4, 3], 0)], [([2, 1, 0], 1)], checkpoint_dir=tmp_path)
    second = bag(paddle.optimizer.AdaGrad(), sparse_update=not sparse)
    with pytest.raises(paddle.ModelError, match=f"'table' has sparse_update={sparse}"):
        train(second, [([1], 0)], checkpoint_dir=tmp_path)


def test_a_resume_that_fails_to_start_adds_no_passes_to_the_next(tmp_path):
    model, folder = build(), tmp_path / "run"
    run(model, 2, checkpoint_dir=folder)
    with pytest.raises(TypeError):
        run(model, 3, checkpoint_dir=folder, log_dir=5)
    assert run(model, 3, checkpoint_dir=folder)[1] == run(build(), 3)[1]


def test_a_reader_that_is_too_short_to_resume_is_refused(tmp_path):
    with pytest.raises(RuntimeError):
        run(build(), 1, at(EndIteration, 0, 4, crash), checkpoint_dir=tmp_path, checkpoint_every=4)
    with pytest.raises(paddle.DataError, match="batch 4, but the reader gave only 3"):
        build().trainer.train(paddle.reader.firstn(reader, 3), checkpoint_dir=tmp_path)


def fit(act=paddle.activation.Tanh, drop_rate=None, cost=paddle.layer.square_error_cost):
    """Automatic names differ from call to call, except those of the parameters."""
    x, y = (paddle.layer.data(name, paddle.data_type.dense_vector(1)) for name in "xy")
    extra = paddle.attr.Extra(drop_rate=drop_rate)
    weight = paddle.attr.Param("w")
    total = cost(paddle.layer.fc(x, 1, act(), None, weight, False, extra), y)
    return paddle.trainer.SGD(total, paddle.parameters.create(total), plain_descent())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"act": paddle.activation.Relu}, "the act of fc layer .* is 'relu', but was 'tanh'"),
        ({"drop_rate": 0.5}, "the drop_rate of fc layer .* is 0.5"),
        ({"cost": paddle.layer.smooth_l1_cost}, "the type of .* but was 'square_error_cost'"),
    ],
)
def test_a_checkpoint_of_another_network_is_refused(change, message, tmp_path):
    fit().train(lambda: [[(1, 1)]], checkpoint_dir=tmp_path)
    with pytest.raises(paddle.ModelError, match=message):
        fit(**change).train(lambda: [[(1, 1)]], checkpoint_dir=tmp_path)
    with pytest.raises(paddle.ModelError, match=message):
        fit(**change).load_checkpoint(next(tmp_path.iterdir()))
    fit().train(lambda: [[(1, 1)]], 2, checkpoint_dir=tmp_path)


def test_a_checkpoint_that_lacks_some_state_says_how_to_take_its_values(tmp_path):
    def trainer(**settings):
        with paddle.scope():
            x = paddle.layer.data("x", paddle.data_type.dense_vector(1))
            cost = paddle.layer.sum_cost(paddle.layer.fc(x, 1))
        rule = paddle.optimizer.Adam(**settings)
        return paddle.trainer.SGD(cost, paddle.parameters.create(cost), rule)

    trainer().train(lambda: [[([1],)]], checkpoint_dir=tmp_path)
    averaged = trainer(model_average=paddle.optimizer.ModelAverage(0.5))
    with pytest.raises(paddle.FormatError, match=r"saved state.*Parameters\.load"):
        averaged.train(lambda: [[([1],)]], 2, checkpoint_dir=tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_names_and_source_lines_make_no_other_network():
    def described(name):
        case = CASES[name](paddle, Feed(paddle, np.random.RandomState(0)))
        description = paddle.topology.Topology(case.outputs + case.costs)._description()
        text = json.dumps(description)
        for number, record in enumerate(description["parameters"]):
            text = text.replace(json.dumps(record["name"]), f'"parameter {number}"')
        return json.loads(text)

    for name in CASES:
        assert first_difference(described(name), described(name), False) is None, name


@pytest.mark.parametrize("size", [1, 3])
def test_another_batch_size_is_refused_within_a_pass(size, tmp_path):
    def batches(size):
        return paddle.batch(lambda: [(1, i) for i in range(12)], size)

    with paddle.scope():
        first = line()
    save = at(EndIteration, 0, 1, lambda: first.trainer.save_checkpoint(tmp_path / "c"))
    first.trainer.train(batches(2), 1, save)
    second = line()
    second.trainer.load_checkpoint(tmp_path / "c")
    with pytest.raises(paddle.DataError, match=f"after 4 samples.* 2 batches hold {2 * size}"):
        second.trainer.train(batches(size))
    second.trainer.train(batches(2))
    assert second.w() == first.w()


def test_a_second_train_on_a_folder_goes_on_from_later_training(tmp_path):
    model = line()
    train(model, [(1, 1)], checkpoint_dir=tmp_path)
    train(model, [(1, 1)])
    train(model, [(1, 1)], checkpoint_dir=tmp_path)
    assert model.w() == pytest.approx(0.36)
    model.parameters[model.name] = np.array([[0.5]])
    train(model, [(1, 1)], num_passes=2, checkpoint_dir=tmp_path)
    assert model.w() == pytest.approx(0.6)


def test_a_trainer_goes_on_in_its_folder_after_an_exception(tmp_path):
    events, result = run(build(), 2)
    model = build()
    with pytest.raises(RuntimeError):
        run(model, 2, at(EndIteration, 1, 2, crash), checkpoint_dir=tmp_path)
    assert run(model, 2, checkpoint_dir=tmp_path) == (events[BATCHES + 4 :], result)


def test_a_folder_that_would_undo_later_training_is_refused(tmp_path):
    with paddle.scope():
        first = line()
    train(first, [(1, 1)], checkpoint_dir=tmp_path)
    train(first, [(1, 1)])
    first.trainer = paddle.trainer.SGD(first.cost, first.parameters, plain_descent())
    second = line()
    train(second, [(1, 1)], [(1, 1)])
    for model in (first, second):
        with pytest.raises(paddle.Error, match="would undo later training"):
            train(model, [(1, 1)], checkpoint_dir=tmp_path)
        assert model.w() == pytest.approx(0.36)
        model.trainer.load_checkpoint(next(tmp_path.iterdir()))
        train(model, [(1, 1)], num_passes=0, checkpoint_dir=tmp_path)
        assert model.w() == pytest.approx(0.2)


def test_a_second_run_in_a_folder_is_refused_until_the_first_is_killed(tmp_path):
    """The first run's forked worker outlives it."""
    program = f"""
import os, sys
sys.path.insert(0, {os.path.dirname(small_models.__file__)!r})
from small_models import *
def reader():
    if os.fork() == 0:
        print(flush=True)
    sys.stdin.read()
    os._exit(0)
line().trainer.train(reader, checkpoint_dir=sys.argv[1])
"""
    command = [sys.executable, "-c", program, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (tmp_path / ".sampan-1-2.partial").touch()
        with pytest.raises(paddle.Error, match="another run is saving"):
            train(line(), [(1, 1)], checkpoint_dir=tmp_path)
        assert names_in(tmp_path) == [".sampan-1-2.partial"]
        process.kill()
        process.wait()
        train(line(), [(1, 1)], checkpoint_dir=tmp_path)


def test_bad_options_are_refused_before_training(tmp_path):
    model = line()
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="needs a checkpoint_dir"):
        train(model, [(1, 1)], checkpoint_every=5)
    with pytest.raises(ValueError, match="checkpoint_every"):
        train(model, [(1, 1)], checkpoint_dir=tmp_path, checkpoint_every=0)
    with pytest.raises(FileExistsError):
        train(model, [(1, 1)], checkpoint_dir=tmp_path / "file")
    assert model.w() == 0


@pytest.mark.parametrize(
    ("signals", "stop", "batches"),
    [
        ([signal.SIGINT], KeyboardInterrupt, 3),
        ([signal.SIGTERM, signal.SIGTERM], SystemExit, 3),
        ([signal.SIGINT, signal.SIGINT], KeyboardInterrupt, 2),
    ],
)
def test_a_signal_finishes_the_batch_saves_and_stops(signals, stop, batches, tmp_path):
    events, result = run(build(), 2)
    handlers = [*map(signal.getsignal, signals)]
    send = at(EndForwardBackward, 0, 2, lambda: [*map(signal.raise_signal, signals)])
    with pytest.raises(stop):
        run(build(), 2, send, checkpoint_dir=tmp_path)
    assert [*map(signal.getsignal, signals)] == handlers
    assert run(build(seed=2), 2, checkpoint_dir=tmp_path) == (events[batches:], result)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_can_still_be_terminated(tmp_path):
    def fork(event):
        if isinstance(event, EndPass):
            worker = multiprocessing.get_context("fork").Process(
                target=signal.raise_signal, args=[signal.SIGTERM]
            )
            worker.start()
            worker.join()
            codes.append(worker.exitcode)

    codes = []
    line().trainer.train(lambda: [[(1, 1)]], 1, fork, checkpoint_dir=tmp_path)
    assert codes == [-signal.SIGTERM]


def test_checkpoints_work_off_the_main_thread(tmp_path):
    thread = threading.Thread(target=lambda: train(line(), [(1, 1)], checkpoint_dir=tmp_path))
    thread.start()
    thread.join()
    assert names_in(tmp_path) == ["checkpoint-00001-00000000.sampan"]


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.large)])
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bits(kills, tmp_path):
    passes, rng = 4 * kills, random.Random(0)
    command = [sys.executable, resumable_run.__file__, tmp_path, str(passes)]
    for _ in range(kills):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for _ in range(rng.randint(1, 3 * BATCHES)):
                process.stdout.readline()
            time.sleep(rng.uniform(0, 0.002))
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    unbroken = build()
    unbroken.trainer.train(reader, passes)
    resumed = paddle.parameters.Parameters.load(tmp_path / names_in(tmp_path)[-1])
    assert len(names_in(tmp_path)) <= 4
    for name in unbroken.parameters:
        assert np.isfinite(resumed[name]).all()
        assert resumed[name].tobytes() == unbroken.parameters[name].tobytes()
