"""`fit` and `step`. Trained on (1, 1), the line's w is 1 - 0.8 ** updates."""

import math

import pytest

import sampan as paddle
from small_models import bag, line, plain_descent, train, values_of


def towards_one():
    return [[(1, 1)]]


def best_at_half():
    """w is 0.2, 0.36, 0.488, 0.59, ..., so epoch 2 is the best."""
    return [[(1, 0.5)]]


def scripted(name, *figures):
    remaining = iter(figures)
    return lambda: {name: next(remaining)}


def test_steps_equal_the_batches_of_train():
    def adam():
        return paddle.optimizer.Adam(learning_rate_schedule=lambda batch: 0.1 / (batch + 1))

    batches = [[([1, 2], 0), ([3], 1)], [([4], 1)], [([0, 2], 0)]]
    with paddle.scope():
        trained = bag(adam())
    with paddle.scope():
        stepped = bag(adam())
    costs = train(trained, *batches)
    results = [stepped.trainer.step(batch) for batch in batches]
    assert [result.cost for result in results] == costs
    assert list(results[0].metrics) == ["classification_error_evaluator"]
    assert values_of(stepped.parameters) == values_of(trained.parameters)


def test_a_step_takes_feeding_and_columns_and_refuses_bad_batches():
    model = line()
    assert model.trainer.step([(3, 1)], feeding=["y", "x"]).cost == 9
    assert model.trainer.step({"x": [[1]], "y": [[0.6]]}).cost == pytest.approx(0, abs=1e-9)
    with pytest.raises(paddle.DataError, match="has no samples"):
        model.trainer.step([])
    with pytest.raises(paddle.NumericError):
        model.trainer.step([(1e30, 1)])
    assert model.w() == pytest.approx(0.6)


def test_the_first_step_prunes():
    model = bag(update_hooks=paddle.attr.Hook("pruning", 0.6))
    model.trainer.step([([1, 2, 3], 0)])
    assert not model.parameters["table"][:3].any()


def test_fit_stops_early_and_ends_on_the_best_weights():
    model, events = line(), []
    history = model.trainer.fit(
        towards_one, best_at_half, 20, patience=2, event_handler=events.append
    )
    assert (history.epochs, history.best_epoch, history.stopped_early) == ([0, 1, 2, 3, 4], 2, True)
    assert history["cost"] == pytest.approx([0.64**epoch for epoch in range(5)])
    assert model.w() == pytest.approx(0.488)
    assert model.trainer.test(best_at_half).cost == min(history["val_cost"])
    validations = [one for one in events if isinstance(one, paddle.event.EndValidation)]
    assert [one.is_best for one in validations] == [True, True, True, False, False]
    assert "epoch 2 is the best" in repr(history)


def test_fit_can_end_on_the_last_weights():
    history = (model := line()).trainer.fit(towards_one, best_at_half, 4, restore_best=False)
    assert (history.best_epoch, model.w()) == (2, pytest.approx(1 - 0.8**4))


def test_without_validation_or_patience_all_epochs_run():
    history = (model := line()).trainer.fit(towards_one, epochs=4)
    assert (list(history), history.best_epoch, history.stopped_early) == (["cost"], None, False)
    assert model.w() == pytest.approx(1 - 0.8**4)
    with paddle.scope():
        assert len(line().trainer.fit(towards_one, best_at_half, 9, patience=None).epochs) == 9


@pytest.mark.parametrize(
    ("name", "options", "best"),
    [
        ("F1", {}, 3),
        ("word error", {}, 2),
        ("odd", {"mode": "min"}, 2),
        ("recall_at_20", {"min_delta": 0.5}, 1),
    ],
)
def test_figures_of_the_users_own(name, options, best):
    model = line()
    figures = scripted(name, 2, 3, 1, 3.2)
    assert model.trainer.fit(towards_one, epochs=4, metrics=figures, **options).best_epoch == best
    assert model.w() == pytest.approx(1 - 0.8 ** (best + 1))


def test_nan_is_never_the_best():
    figures = scripted("auc", math.nan, 0.6, math.nan)
    with pytest.warns(UserWarning, match="auc is NaN"):
        assert line().trainer.fit(towards_one, epochs=3, metrics=figures).best_epoch == 1


def test_an_evaluator_is_found_by_a_word_and_knows_its_direction():
    def reader():
        return [[([1], 1)]]

    history = bag(plain_descent()).trainer.fit(reader, reader, 6, "error", patience=None)
    errors = history["val_classification_error_evaluator"]
    assert (errors[0], history.best_epoch) == (1, errors.index(0))


def test_the_average_is_what_is_validated_and_kept():
    model = line(plain_descent(model_average=paddle.optimizer.ModelAverage(1, 100)))
    history = model.trainer.fit(towards_one, best_at_half, 12)
    means = [sum(1 - 0.8**n for n in range(1, epoch + 2)) / (epoch + 1) for epoch in range(2)]
    assert history["val_cost"][:2] == pytest.approx([(mean - 0.5) ** 2 for mean in means])
    predicted = paddle.Model(model.output, model.parameters).predict([(1,)]).item()
    assert (predicted - 0.5) ** 2 == pytest.approx(min(history["val_cost"]), rel=1e-3)
    assert model.w() == predicted


def test_the_same_trainer_resumes_from_the_last_weights_and_not_from_the_best(tmp_path):
    model, unbroken = line(), line()
    model.trainer.fit(towards_one, best_at_half, 5, checkpoint_dir=tmp_path)
    resumed = model.trainer.fit(towards_one, best_at_half, 20, checkpoint_dir=tmp_path)
    assert resumed == unbroken.trainer.fit(towards_one, best_at_half, 20)
    assert model.w() == unbroken.w()


@pytest.mark.parametrize("broken_after", [1, 3, 4, 20])
def test_a_resumed_fit_equals_an_unbroken_one(broken_after, tmp_path):
    def fit(epochs, **options):
        with paddle.scope():
            model = line()
        return model.trainer.fit(towards_one, best_at_half, epochs, **options), model.w()

    fit(broken_after, checkpoint_dir=tmp_path)
    resumed, w = fit(20, checkpoint_dir=tmp_path)
    assert (resumed, w) == fit(20)
    assert (resumed.best_epoch, resumed.stopped_early) == (2, True)
    assert len(list(tmp_path.glob("best-*"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": best_at_half, "monitor": "auc"}, "name one of 'cost'"),
        ({"validation": best_at_half, "mode": "up"}, "must be 'min' or 'max'"),
        ({"validation": [[(1, 1)]]}, "validation is a list"),
        ({"monitor": "cost"}, "pass validation"),
        ({"patience": -1}, "patience is -1"),
    ],
)
def test_bad_arguments_are_refused_before_any_training(options, message):
    model = line()
    with pytest.raises(paddle.Error, match=message):
        model.trainer.fit(towards_one, **options)
    assert model.w() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": list}, "validation gave no samples"),
        ({"metrics": lambda: 0.5}, "must give a dict"),
        ({"metrics": lambda: {"odd": 1}}, "pass mode="),
    ],
)
def test_bad_validations_are_refused(options, message):
    with pytest.raises(paddle.Error, match=message):
        line().trainer.fit(towards_one, **options)


def test_progress_logs_and_the_plot(tmp_path, capsys):
    history = line().trainer.fit(towards_one, best_at_half, 2, progress=True, log_dir=tmp_path)
    shown = capsys.readouterr().err
    assert "epoch 2/2" in shown
    assert "validation: cost 0.09 (best so far)" in shown
    assert b"validation/cost" in next(tmp_path.glob("events*")).read_bytes()
    (axes,) = history.plot(tmp_path / "history.svg").axes
    assert list(axes.lines[1].get_ydata()) == history["val_cost"]
    assert "<svg" in (tmp_path / "history.svg").read_text()
    assert history._repr_png_().startswith(b"\x89PNG")
