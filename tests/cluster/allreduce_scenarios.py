"""What each of three ranks does and checks, all in one launch. test_allreduce.py runs it."""

import functools
import io
import json
import logging
import os
import random
import signal
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
from cluster_processes import wait_until

import sampan as paddle
from sampan import activation, attr, cluster, data_type, event, layer, optimizer
from sampan._runtime import flags
from sampan.cluster._allreduce import communicator, gradient_sums

RANKS = 3
RANK = cluster.rank()
SCENARIOS = {}

OPTIMIZERS = {
    "descent": lambda **common: optimizer.Momentum(0.0, **common),
    "momentum": lambda **common: optimizer.Momentum(0.9, **common),
    **{
        name: getattr(optimizer, name)
        for name in ("Adam", "AdamW", "Adamax", "AdaGrad", "DecayedAdaGrad", "AdaDelta", "RMSProp")
    },
}
SETTINGS = {
    "decay": {"regularization": optimizer.L2Regularization(0.05)},
    "averaging": {"model_average": optimizer.ModelAverage(0.5)},
    "clipping": {"gradient_clipping_threshold": 0.05, "clip_norm": 0.5},
    "samples": {"learning_rate_decay_a": 0.1, "learning_rate_decay_b": 0.5},
    "function": {"learning_rate_schedule": lambda batch: 0.05 / (1 + batch)},
}


def scenario(function):
    SCENARIOS[function.__name__] = function


def world():
    from mpi4py import MPI

    return MPI.COMM_WORLD


def text_trainer(rule=None, *, sparse=False, is_local=False, seed=1, width=6, dropout=None):
    paddle.init(seed=seed)
    with paddle.scope():
        words = layer.data("words", data_type.integer_value_sequence(40))
        tags = layer.data("tags", data_type.sparse_binary_vector(30))
        label = layer.data("label", data_type.integer_value(2))
        table = attr.Param(name="table", sparse_update=sparse, initial_std=0.5)
        pooled = layer.pooling(layer.embedding(words, size=4, param_attr=table))
        wide = layer.fc(tags, size=3, param_attr=attr.Param(name="wide", sparse_update=sparse))
        pruned = attr.Param(update_hooks=attr.Hook("pruning", 0.3))
        hidden = layer.fc(
            [pooled, wide],
            size=width,
            param_attr=[pruned, attr.Param(is_static=True)],
            layer_attr=attr.Extra(drop_rate=dropout),
        )
        cost = layer.classification_cost(layer.fc(hidden, 2, act=activation.Softmax()), label)
        parameters = paddle.parameters.create(cost)
        rule = rule or optimizer.Adam(learning_rate=0.02)
        return paddle.trainer.SGD(cost, parameters, rule, is_local=is_local), parameters


def batches(counts=(5, 2, 4)):
    """Return each rank's batches. Their numbers and their sizes differ."""
    draw = random.Random(7)

    def sample():
        words = [draw.randrange(40) for _ in range(draw.randrange(1, 4))]
        return words, draw.sample(range(30), 2), draw.randrange(2)

    return [
        [[sample() for _ in range(2 + rank)] for _ in range(n)] for rank, n in enumerate(counts)
    ]


def joined(shares):
    steps = range(max(map(len, shares)))
    return [[one for share in shares if at < len(share) for one in share[at]] for at in steps]


def flat(parameters):
    return np.concatenate([parameters[name].ravel() for name in parameters])


def saved(trainer):
    archive = io.BytesIO()
    trainer.save_parameter_to_tar(archive)
    archive.seek(0)
    return flat(paddle.parameters.Parameters.from_tar(archive))


def assert_identical_on_all_ranks(parameters):
    assert len(set(world().allgather(flat(parameters).tobytes()))) == 1


def equals_local(make_rule, sparse, counts=(5, 2, 4)):
    shares = batches(counts)
    # Only the seed of rank 0 counts.
    trainer, parameters = text_trainer(make_rule(), sparse=sparse, seed=1 + RANK)
    trainer.train(lambda: shares[RANK], 2)
    assert_identical_on_all_ranks(parameters)
    local, expected = text_trainer(make_rule(), sparse=sparse, is_local=True)
    start = flat(expected)
    local.train(lambda: joined(shares), 2)
    assert np.abs(flat(expected) - start)[:160].max() > 1e-5  # the table
    np.testing.assert_allclose(flat(parameters), flat(expected), atol=2e-5)
    np.testing.assert_allclose(saved(trainer), saved(local), atol=2e-5)


_RULES = {name: functools.partial(make, learning_rate=0.02) for name, make in OPTIMIZERS.items()}
_RULES |= {name: functools.partial(_RULES["descent"], **more) for name, more in SETTINGS.items()}
for _name, _rule in _RULES.items():
    for _kind in ("dense", "sparse"):
        SCENARIOS[f"{_name}-{_kind}"] = functools.partial(equals_local, _rule, _kind == "sparse")


@scenario
def a_rank_may_have_no_batches():
    equals_local(_RULES["Adam"], True, counts=(0, 3, 1))


@scenario
def buckets_are_summed_during_the_backward_pass():
    sizes, original = [], communicator.Communicator.sum_early
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gradient_sums, "_BUCKET", 4)
        patch.setattr(communicator, "_LEAST_RING_PART", 1)
        patch.setattr(communicator, "_PIECE", 5)
        patch.setattr(
            communicator.Communicator,
            "sum_early",
            lambda *a: (sizes.append(a[1].size), original(*a)),
        )
        equals_local(_RULES["Adam"], True)
    assert len(sizes) >= 6


@scenario
def the_ring_equals_the_sum_of_mpi():
    comm = communicator.Communicator()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(communicator, "_LEAST_RING_PART", 1)
        patch.setattr(communicator, "_PIECE", 50)
        for size in (0, 2, 3, 4, 50, 52, 131):
            own = np.random.default_rng(RANK).normal(size=size)
            expected, found, items = np.empty(size), np.empty(size), own.copy()
            world().Allreduce(own, expected)
            comm.sum_into(items, found)
            np.testing.assert_allclose(found, expected, atol=1e-14)
            np.testing.assert_array_equal(items, own)
            assert len(set(world().allgather(found.tobytes()))) == 1
        equals_local(_RULES["Adam"], True)


@scenario
def only_touched_rows_travel():
    sizes, original = [], communicator.Communicator.sum
    with paddle.scope(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            communicator.Communicator, "sum", lambda *a: (sizes.append(a[1].size), original(*a))
        )
        word = layer.data("word", data_type.integer_value(100_000))
        table = attr.Param(name="table", sparse_update=True, initial_std=0.0)
        cost = layer.sum_cost(layer.embedding(word, size=4, param_attr=table))
        parameters = paddle.parameters.create(cost)
        trainer = paddle.trainer.SGD(cost, parameters, optimizer.Optimizer(1.0), is_local=False)
        trainer.train(lambda: [[(RANK,), (99_999,)]])
    assert sizes == [4 * 4]
    assert parameters["table"][[0, 1, 2, 3, 99_999], 0].tolist() == [-1, -1, -1, 0, -3]


def line(rule, is_local=False, **settings):
    with paddle.scope():
        x, y = (layer.data(name, data_type.dense_vector(1)) for name in "xy")
        weight = attr.Param(name="w", initial_std=0.0, **settings)
        output = layer.fc(x, 1, act=activation.Linear(), param_attr=weight, bias_attr=False)
        cost = layer.square_error_cost(output, y)
        parameters = paddle.parameters.create(cost)
        return paddle.trainer.SGD(cost, parameters, rule, is_local=is_local), parameters


@scenario
def the_sum_is_clipped_once():
    limit = {"gradient_clipping_threshold": 1}
    for on_rule, on_weight, expected in [(limit, {}, 0.1), ({}, limit, 0.1), ({}, {}, 60)]:
        trainer, parameters = line(optimizer.Momentum(0, learning_rate=0.1, **on_rule), **on_weight)
        trainer.train(lambda: [[([1], [100])]])
        assert parameters["w"].item() == pytest.approx(expected)


@scenario
def moving_statistics_are_averaged():
    with paddle.scope():
        x = layer.data("x", data_type.dense_vector(1))
        cost = layer.sum_cost(layer.batch_norm(x, name="norm", num_channels=1))
        parameters = paddle.parameters.create(cost)
        trainer = paddle.trainer.SGD(cost, parameters, optimizer.Adam(), is_local=False)
    shares = [[[([1],), ([3],)]], [], [[([10],), ([11],), ([15],)]]]
    trainer.train(lambda: shares[RANK])
    assert_identical_on_all_ranks(parameters)
    assert parameters["_norm.w1"].item() == pytest.approx(0.1 * 8)


@scenario
def ranks_draw_their_own_dropout_masks():
    trainer, _ = text_trainer(width=64, dropout=0.5)
    costs = []
    trainer.train(lambda: batches()[0][:1], 1, lambda e: costs.append(getattr(e, "cost", None)))
    assert len(set(world().allgather(max(filter(None, costs))))) == RANKS


def refuses_together(spoil, error, match):
    """Rank 1 spoils its second batch, while rank 2 has run out and buckets are under way."""
    shares = batches((3, 3, 1))

    def handle(happening):
        if RANK == 1 and getattr(happening, "batch_id", 0) == 1:
            spoil(happening)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gradient_sums, "_BUCKET", 4)
        patch.setattr(communicator, "_LEAST_RING_PART", 1)
        trainer, parameters = text_trainer()
        with pytest.raises(error, match=match):
            trainer.train(lambda: shares[RANK], 1, handle)
        trainer.train(lambda: shares[RANK])
    assert_identical_on_all_ranks(parameters)
    local, expected = text_trainer(is_local=True)
    local.train(lambda: joined(shares)[:1])
    local.train(lambda: joined(shares))
    np.testing.assert_allclose(flat(parameters), flat(expected), atol=2e-5)


@scenario
def a_handlers_error_reaches_all_ranks():
    for moment in (event.BeginIteration, event.EndForwardBackward):

        def spoil(happening, moment=moment):
            if isinstance(happening, moment):
                raise KeyError("oops")

        if RANK == 1:
            refuses_together(spoil, KeyError, "oops")
        else:
            refuses_together(spoil, paddle.Error, "rank 1 stopped with KeyError: 'oops'")


@scenario
def a_bad_batch_is_refused_by_all():
    good = ([1], [1])
    cases = [(([1, 2], [1]), paddle.DataError), (([1e30], [1e30]), paddle.NumericError)]
    for bad, error in cases:
        trainer, parameters = line(optimizer.Momentum(0, learning_rate=0.1))
        with pytest.raises(error, match=None if RANK == 2 else "rank 2 stopped with"):
            trainer.train(lambda bad=bad: [[good], [bad if RANK == 2 else good]])
        assert parameters["w"].item() == pytest.approx(0.6)


@scenario
def a_sum_that_overflows_is_refused_by_all():
    trainer, parameters = line(optimizer.Momentum(0, learning_rate=1e-30))
    with pytest.raises(paddle.NumericError, match="gradient of parameter 'w'"):
        trainer.train(lambda: [[([1e19], [1e19])]] if RANK else [])
    assert parameters["w"].item() == 0


@scenario
def ranks_that_differ_are_told_so():
    with pytest.raises(paddle.ModelError, match="of rank 2 differ"):
        text_trainer(width=7 if RANK == 2 else 6)[0].train(lambda: batches()[RANK])
    with pytest.raises(
        paddle.Error, match=r"rank 0 came to sum .* ranks 1, 2 came to end training"
    ):
        text_trainer()[0].train(lambda: batches()[RANK], 2 if RANK == 0 else 1)
    paddle.init(trainer_id=0, num_gradient_servers=1)
    with pytest.raises(ValueError, match="Leave them out for all-reduce"):
        text_trainer()


@scenario
def values_set_between_runs_are_those_of_rank_0():
    trainer, parameters = line(optimizer.Momentum(0, learning_rate=0.0))
    for setter, expected in [(0, 5), (1, 5)]:
        trainer.train(lambda: [[([1], [1])]])
        if setter == RANK:
            parameters["w"] = np.array([[5.0 + RANK]])
        trainer.train(lambda: [[([1], [1])]])
        assert parameters["w"].item() == expected


@scenario
def one_rank_may_test_and_save_alone():
    shares = batches()
    trainer, parameters = text_trainer(_RULES["decay"](), sparse=True)

    def handle(happening):
        if RANK == 0 and isinstance(happening, event.EndIteration):
            trainer.test(lambda: shares[1])
            saved(trainer)

    trainer.train(lambda: shares[RANK], 2, handle)
    assert_identical_on_all_ranks(parameters)


@scenario
def tests_are_merged_on_request():
    shares = batches()
    trainer, _ = text_trainer()
    expected = trainer.test(lambda: joined(shares))
    assert trainer.test(lambda: shares[RANK]).cost != pytest.approx(expected.cost)
    paddle.init(distribute_test=True)
    merged = trainer.test(lambda: shares[RANK])
    assert merged.cost == pytest.approx(expected.cost)
    assert merged.metrics == pytest.approx(expected.metrics)
    # Ranks that have run out of batches take part with nothing.
    results = []

    def handle(happening):
        if isinstance(happening, event.EndIteration):
            results.append(trainer.test(lambda: shares[RANK]).cost)

    trainer.train(lambda: shares[RANK], 1, handle)
    if RANK == 0:
        paddle.init(distribute_test=False)
        assert results[-1] == pytest.approx(trainer.test(lambda: shares[0]).cost)


@scenario
def a_signal_to_one_rank_saves_all_and_they_resume_exactly():
    own = batches((2, 5, 4))[RANK]
    reader = paddle.reader.shuffle(lambda: own, 9)

    def run(folder, stop_at=None, **options):
        metrics = []

        def handle(happening):
            if isinstance(happening, event.EndPass):
                metrics.append(happening.metrics)
            ended = isinstance(happening, event.EndIteration)
            if RANK == 2 and ended and (happening.pass_id, happening.batch_id) == stop_at:
                os.kill(os.getpid(), signal.SIGTERM)

        random.seed(RANK)
        trainer, parameters = text_trainer(sparse=True, dropout=0.2)
        trainer.train(reader, 3, handle, checkpoint_dir=f"{folder}-{RANK}", **options)
        return flat(parameters).tobytes(), metrics[-2:]

    unbroken = run("unbroken", checkpoint_every=2)
    with pytest.raises(SystemExit, match="143"):
        run("broken", stop_at=(1, 2))
    assert run("broken") == unbroken
    assert os.path.exists(f"broken-{RANK}") == (RANK == 0)


@scenario
def the_number_of_ranks_may_change_only_between_passes():
    def lone_run(folder, stops):
        def handle(happening):
            if stops and isinstance(happening, event.EndIteration):
                os.kill(os.getpid(), signal.SIGTERM)

        text_trainer(is_local=True)[0].train(lambda: batches()[0], 1, handle, checkpoint_dir=folder)

    if RANK == 0:
        lone_run("between", False)
        with pytest.raises(SystemExit):
            lone_run("within", True)
    seen = []
    text_trainer()[0].train(lambda: batches()[RANK], 2, seen.append, checkpoint_dir="between")
    assert {happening.pass_id for happening in seen} == {1}
    with pytest.raises(paddle.ModelError, match="within a pass"):
        text_trainer()[0].train(lambda: batches()[RANK], checkpoint_dir="within")


def note_long_waits(patch, words):
    """Return a file that appears once this rank has said that it waits for something."""

    class Noting(logging.Handler):
        def emit(self, record):
            if words in record.getMessage():
                Path(words).touch()

    patch.setattr(communicator, "_NOTICE_SECONDS", 0.1)
    patch.setattr(logging.getLogger("sampan"), "handlers", [Noting()])
    return Path(words)


@scenario
def a_long_wait_names_the_missing_rank():
    def late():
        if RANK == 1:
            wait_until(notice.exists, "the notice")
        return batches()[RANK]

    with pytest.MonkeyPatch.context() as patch:
        notice = note_long_waits(patch, "for rank 1 to sum a batch's gradients")
        text_trainer()[0].train(late)
    assert notice.exists()


@scenario
def ranks_share_the_cores_and_the_data():
    text_trainer()
    assert paddle._core.thread_count() <= max(1, len(os.sched_getaffinity(0)) // RANKS)
    assert (cluster.rank(), cluster.size()) == (world().rank, RANKS)
    assert list(paddle.reader.shard(lambda: range(7))()) == [[0, 3, 6], [1, 4], [2, 5]][RANK]


@scenario
def a_rank_that_exits_does_not_hang_the_others():  # necessarily the last
    trainer, _ = text_trainer()
    notice = note_long_waits(pytest.MonkeyPatch(), "for ranks 0, 2 to exit")
    if RANK != 1:
        wait_until(notice.exists, "rank 1 to say what it waits for")
        with pytest.raises(paddle.Error, match="the program has ended on rank 1"):
            trainer.train(lambda: batches()[RANK])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, function in SCENARIOS.items():
        flags._given.clear()
        try:
            function()
            problem = None
        except (Exception, pytest.fail.Exception):
            problem = traceback.format_exc()
            print(name, problem, file=sys.stderr)
        with open(f"rank-{RANK}.jsonl", "a") as results:
            print(json.dumps([name, problem]), file=results)
