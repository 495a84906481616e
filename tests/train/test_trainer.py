"""The training loop, its events, and `init`."""

import io
import logging
import math

import numpy as np
import pytest

import sampan as paddle
from sampan import _core, data_type, event, layer
from sampan.trainer import SGD
from small_models import bag, line, plain_descent, train, values_of

ERROR = "classification_error_evaluator"


def on(kind, action):
    return lambda happened: action(happened) if isinstance(happened, kind) else None


def test_events_come_in_order_and_empty_batches_have_none():
    seen = []
    line().trainer.train(lambda: [[(1, 1)], [], [(1, 1)]], 2, seen.append)
    steps = ["BeginIteration", "EndForwardBackward", "EndIteration"]
    one_pass = [("BeginPass", None), *[(s, i) for i in (0, 1) for s in steps], ("EndPass", None)]
    assert [(type(e).__name__, getattr(e, "batch_id", None)) for e in seen] == one_pass * 2
    assert [e.pass_id for e in seen] == [0] * 8 + [1] * 8


def test_metrics_are_pooled_over_a_pass_and_a_test():
    model, seen = bag(paddle.optimizer.Momentum(learning_rate=0)), []
    batches = [[([1], 1)], [([1], 0), ([2], 0), ([3], 0)]]
    model.trainer.train(lambda: batches, event_handler=seen.append)
    assert [e.metrics for e in seen if hasattr(e, "metrics")] == [{ERROR: n} for n in (1, 0, 0.25)]
    costs = [e.cost for e in seen if isinstance(e, event.EndIteration)]
    result = model.trainer.test(lambda: batches)
    assert result.metrics == {ERROR: 0.25}
    assert result.cost == pytest.approx((costs[0] + 3 * costs[1]) / 4)


def test_gradients_can_be_read_before_the_update():
    model, seen = bag(), []
    before = model.parameters["table"]
    read = on(event.EndForwardBackward, lambda _: seen.append(model.parameters.get_grad("table")))
    model.trainer.train(lambda: [[([1, 1, 3], 0)]], event_handler=read)
    assert seen[0].shape == (10,)
    assert seen[0][2:4] == pytest.approx(2 * seen[0][6:8])
    assert seen[0].any()
    assert model.parameters["table"] == pytest.approx(before - 0.1 * seen[0].reshape(5, 2))


def test_a_handler_may_test_infer_save_and_set_in_the_middle_of_a_step():
    model, seen = line(), []

    def meddle(_):
        seen.append(model.trainer.test(lambda: [[(1, 3)]]).cost)
        seen.append(paddle.inference.Inference(model.parameters, model.output))
        model.trainer.save_parameter_to_tar(io.BytesIO())
        model.parameters[model.name] = np.array([[5.0]])

    model.trainer.train(lambda: [[(1, 1)]], event_handler=on(event.EndForwardBackward, meddle))
    assert (seen[0], seen[1].infer([(1,)]).item()) == (9, 0)
    assert model.w() == pytest.approx(5.2)


def test_a_handler_s_exception_drops_the_step():
    model = line()
    with pytest.raises(ZeroDivisionError):
        model.trainer.train(lambda: [[(1, 1)]], 1, on(event.EndForwardBackward, lambda _: 1 / 0))
    assert model.w() == 0
    assert train(model, [(1, 1)]) == [1]


def test_train_cannot_be_entered_twice():
    model = line()
    with pytest.raises(paddle.Error, match="already training"):
        model.trainer.train(list, event_handler=lambda _: train(model, [(1, 1)]))


def test_layer_outputs_are_those_of_the_forward_pass():
    model, seen = line(), []
    name = model.output.name

    def look(happened):
        seen.append(happened.gm.getLayerOutputs(name)[name])

    model.trainer.train(lambda: [[(1, 1)]] * 3, event_handler=on(event.EndIteration, look))
    assert [fields["value"].item() for fields in seen] == pytest.approx([0, 0.2, 0.36])
    assert seen[0]["id"] is None


@pytest.mark.parametrize(("size", "batch_id"), [(10, 2), (100_000, 0), (100_000, 2)])
def test_a_late_request_for_an_output_never_gets_that_of_the_new_weights(size, batch_id):
    x = layer.data("x", paddle.data_type.dense_vector(1))
    zeros = paddle.attr.Param(initial_std=0)
    wide = layer.fc(x, size, paddle.activation.Linear(), "wide", zeros, bias_attr=False)
    cost, seen = layer.sum_cost(wide), []
    trainer = SGD(cost, paddle.parameters.create(cost), plain_descent())

    def look(happened):
        if happened.batch_id >= batch_id:
            seen.append(happened.gm.getLayerOutputs("wide")["wide"]["value"][0, 0])

    if size > 10 and batch_id > 0:
        with pytest.raises(paddle.ModelError, match=r"not kept.*extra_layers"):
            trainer.train(lambda: [[([1],)]] * 3, 1, on(event.EndIteration, look))
    else:
        trainer.train(lambda: [[([1],)]] * 3, 1, on(event.EndIteration, look))
        assert seen == pytest.approx([0, -0.1, -0.2][batch_id:])


def test_an_unknown_layer_has_no_outputs():
    look = on(event.EndPass, lambda happened: happened.gm.getLayerOutputs(["x", "nothing"]))
    with pytest.raises(paddle.ModelError, match="no layer 'nothing'"):
        line().trainer.train(lambda: [[(1, 1)]], event_handler=look)


def dropout_masks(seed):
    paddle.init(seed=seed)
    x = layer.data(name="x", type=data_type.dense_vector(64))
    cost = layer.sum_cost(layer.dropout(name="dropped", input=x, dropout_rate=0.5))
    trainer, masks = SGD(cost, paddle.parameters.Parameters(), plain_descent()), []

    def look(happened):
        if isinstance(happened, event.EndForwardBackward):
            masks.append(happened.gm.getLayerOutputs("dropped")["dropped"]["value"].tobytes())
        elif isinstance(happened, event.EndIteration):
            assert happened.cost == np.frombuffer(masks[-1], f"f{_core.real_bytes}").sum()

    for _ in range(2):
        trainer.train(lambda: [[(np.ones(64),)]] * 2, event_handler=look)
    return masks


def test_dropout_differs_in_every_batch_and_repeats_with_the_seed():
    masks = dropout_masks(3)
    assert len(set(masks + dropout_masks(4))) == 8
    assert masks == dropout_masks(3)


def test_an_extra_cost_is_watched_and_trains_nothing():
    model = line()
    extra = layer.sum_cost(model.output)
    model.trainer = SGD(model.cost, model.parameters, plain_descent(), extra_layers=extra)
    assert train(model, [(1, 3)]) == [9]
    assert model.w() == pytest.approx(0.1 * 6)


def test_a_layer_of_ids_is_no_cost():
    model = bag()
    model.trainer = SGD(layer.max_id(model.scores), model.parameters, plain_descent())
    with pytest.raises(paddle.ModelError, match="extra_layers"):
        train(model, [([1],)])


def test_trainers_share_a_set_and_each_freezes_its_own_part():
    free, frozen = line(name="w"), line(name="w", is_static=True)
    frozen.trainer = SGD(frozen.cost, free.parameters, plain_descent())
    costs = [train(model, [(1, 1)])[0] for model in (free, frozen, free)]
    assert costs == pytest.approx([1, 0.64, 0.64])
    assert free.w() == pytest.approx(0.36)


def test_missing_parameters_are_added_and_a_misfit_changes_nothing():
    model, other = bag(), line(name="table")
    parameters = paddle.parameters.Parameters()
    SGD(model.cost, parameters, plain_descent())
    assert parameters.names() == model.parameters.names()
    with pytest.raises(paddle.ModelError, match=r"'table' has the shape \(1, 1\).*\(5, 2\)"):
        SGD(model.cost, other.parameters, plain_descent())
    assert values_of(other.parameters) == {"table": [[0]]}


def test_a_set_that_matches_no_name_is_refused():
    first, second = line(), line()
    with pytest.raises(paddle.ModelError, match=r"the set holds.*scope\(\)"):
        SGD(second.cost, first.parameters, plain_descent())


def test_a_schedule_may_be_a_function_of_the_batch():
    model = line(plain_descent(learning_rate_schedule=[0.25, 0.0, math.nan].__getitem__))
    with pytest.raises(ValueError, match="gave nan for batch 2"):
        train(model, *[[(1, 1)]] * 3)
    assert model.w() == 0.5


def test_whole_columns_train_like_samples():
    by_samples, by_columns = bag(), bag()
    columns = {"words": paddle.Ragged.from_lists([[1, 2], [3]]), "label": np.array([0, 1])}
    assert train(by_columns, columns) == train(by_samples, [([1, 2], 0), ([3], 1)])
    assert values_of(by_columns.parameters) == values_of(by_samples.parameters)


def test_a_printer_logs_once_for_each_batch(caplog):
    model = line()
    layer.printer(input=model.output, format="the output is %s")
    model.trainer = SGD(model.cost, model.parameters, plain_descent())
    with caplog.at_level(logging.INFO, "sampan"):
        train(model, [(1, 1)], [(1, 1)])
    assert caplog.text.count("the output is") == 2


def test_the_bar_shows_only_when_asked_for_off_a_terminal(capsys):
    model = bag()
    model.trainer.train(lambda: [[([1], 0)]])
    assert capsys.readouterr().err == ""
    model.trainer.train(lambda: iter([[([1], 0)]] * 3), num_passes=2, progress=True)
    shown = capsys.readouterr().err
    for part in ("pass 2/2", "3/3", "cost 0.", "classification_error 0", "samples/s"):
        assert part in shown


def test_a_steady_step_asks_the_system_for_no_memory():
    model, batch = bag(), [([1, 2, 3], 0)] * 16
    train(model, *[batch] * 3)
    before = _core.memory_statistics()
    train(model, *[batch] * 20)
    after = _core.memory_statistics()
    assert after["system_allocations"] == before["system_allocations"]
    assert after["live_bytes"] <= before["live_bytes"]


def test_denormals_work_again_after_a_step():
    train(line(), [(1, 1)])
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_a_reader_without_samples():
    once, model = iter([(1, 1)]), line()
    for pass_id in (1, 0):
        with pytest.raises(paddle.DataError, match=f"no batches in pass {pass_id}.*only once"):
            model.trainer.train(paddle.batch(lambda: once, 4), 2)
    assert model.w() == pytest.approx(0.2)
    with pytest.raises(paddle.DataError, match="no samples"):
        line().trainer.test(list)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda model: SGD(model.cost, {}, plain_descent()), TypeError),
        (lambda model: SGD(model.cost, model.parameters, "adam"), TypeError),
        (
            lambda model: SGD(model.cost, model.parameters, plain_descent(), None, False, 1),
            TypeError,
        ),
        (lambda model: model.trainer.train([[(1, 1)]]), TypeError),
        (lambda model: model.trainer.train(lambda: None), TypeError),
        (lambda model: model.trainer.train(list, event_handler=1), TypeError),
        (lambda model: model.trainer.train(list, num_passes=1.5), TypeError),
        (lambda model: model.trainer.train(list, num_passes=-1), ValueError),
        (lambda model: model.trainer.train(lambda: [(1, 1)]), paddle.DataError),
        (lambda model: model.trainer.test(lambda: [[(math.inf, 1)]]), paddle.NumericError),
        (lambda _: paddle.batch([1], 2), TypeError),
        (lambda _: paddle.batch(list, 2.0), TypeError),
        (lambda _: paddle.batch(list, 0), ValueError),
        (lambda _: paddle.init(trainer_cuont=2), ValueError),
        (lambda _: paddle.init(use_gpu=True), ValueError),
        (lambda _: paddle.init(use_gpu="maybe"), ValueError),
        (lambda _: paddle.init(trainer_count=0), ValueError),
        (lambda _: paddle.init(threads=-1), ValueError),
        (lambda _: paddle.init(parallel_nn=False), AssertionError),
    ],
)
def test_a_bad_argument_raises_our_error_and_the_classic_one(call, error):
    with pytest.raises(error) as caught:
        call(line())
    assert isinstance(caught.value, paddle.Error)


def test_batch_delivers_the_short_last_list():
    reader = paddle.batch(lambda: range(5), 2)
    assert list(reader()) == list(reader()) == [[0, 1], [2, 3], [4]]


def test_init_reads_text_and_the_environment_and_a_keyword_wins(monkeypatch):
    monkeypatch.setenv("PADDLE_INIT_THREADS", "3")
    paddle.init(use_gpu="False", port="7164", rnn_use_batch=1)
    assert _core.thread_count() == 3
    with pytest.raises(ValueError, match="did you mean seed"):
        paddle.init(threads=5, sead=1)
    assert _core.thread_count() == 3
    paddle.init(threads=2)
    assert _core.thread_count() == 2


def test_every_exported_name_can_be_had():
    assert all(hasattr(paddle, name) and name in dir(paddle) for name in paddle.__all__)
    assert not hasattr(paddle, "nothing")
