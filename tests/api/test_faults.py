"""Troubles that users of this kind of software have reported, each with its right result."""

import gc
import io
import math
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle
import small_models
from sampan import data_type, layer
from sampan.parameters import Parameters
from small_models import bag, line, plain_descent, recurrent_classifier, train, values_of

GOOD = ([1, 2], 0)


def archived(save):
    archive = io.BytesIO()
    save(archive)
    return Parameters.from_tar(io.BytesIO(archive.getvalue()))


def refusal(model, error, batch):
    """Return the message of a batch that must fail and leave no trace."""
    before = values_of(model.parameters)
    with pytest.raises(error) as caught:
        train(model, batch)
    assert values_of(model.parameters) == before
    return str(caught.value)


@pytest.mark.parametrize(
    ("sample", "name", "value", "accepted"),
    [
        (([1], 2), "label", "2", "0 to 1"),
        (([1], -1), "label", "-1", "0 to 1"),
        (([1, 5], 0), "words", "5", "0 to 4"),
        (([-2], 0), "words", "-2", "0 to 4"),
        ((["cat"], 0), "words", "'cat'", "0 to 4"),
        (([None], 0), "words", "None", "0 to 4"),
        (([1.5], 0), "words", "1.5", "0 to 4"),
    ],
)
def test_a_bad_id_is_named_and_changes_nothing(sample, name, value, accepted):
    model = bag()
    message = refusal(model, paddle.DataError, [GOOD, GOOD, GOOD, sample])
    for part in (f"'{name}'", "sample 3", f" {value}", accepted):
        assert part in message
    assert train(model, [GOOD]) == train(bag(), [GOOD])


def test_a_sparse_index_past_the_end_is_named():
    x = layer.data(name="x", type=data_type.sparse_binary_vector(5))
    output = layer.fc(input=x, size=1)
    with pytest.raises(paddle.DataError, match=r"'x': sample 1 has the index 5.*0 to 4"):
        paddle.infer(output, paddle.parameters.create(output), [([0],), ([4, 5],)])


def test_a_dense_sample_of_the_wrong_width_is_named():
    message = refusal(line(), paddle.DataError, [([1], [1]), ([1, 2], [1])])
    assert "'x': sample 1 has a vector of length 2; dense_vector(1) accepts" in message


def test_an_image_is_not_compared_with_a_single_number():
    message = refusal(line(), paddle.Error, [([1.0], np.ones((2, 3)))])
    assert "'y'" in message
    assert "6" in message


def test_the_padding_id_is_a_row_of_zeros_without_a_gradient():
    padded, plain = bag(), bag()
    assert paddle.infer(padded.vectors, padded.parameters, [([-1, 3],)]).tolist() == [
        [0, 0],
        [3, -3],
    ]
    assert train(padded, [([1, -1, 2, -1], 0)]) == train(plain, [GOOD])
    assert values_of(padded.parameters) == values_of(plain.parameters)


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [0, 2, 1], [1]])
@pytest.mark.parametrize(
    ("reduce", "expected"),
    [
        (lambda x: layer.pooling(x, paddle.pooling.Sum()), [[3, -3], [0, 0], [3, -3]]),
        (lambda x: layer.pooling(x, paddle.pooling.Avg()), [[1.5, -1.5], [0, 0], [3, -3]]),
        (lambda x: layer.pooling(x, paddle.pooling.Max()), [[2, -1], [0, 0], [3, -3]]),
        (layer.last_seq, [[2, -2], [0, 0], [3, -3]]),
        (layer.first_seq, [[1, -1], [0, 0], [3, -3]]),
    ],
)
def test_an_empty_sequence_gives_zeros_and_no_gradient(reduce, expected, order):
    model = bag()
    reduced = reduce(model.vectors)
    batch = [([[1, 2], [], [3]][i],) for i in order]
    assert paddle.infer(reduced, model.parameters, batch).tolist() == [expected[i] for i in order]

    model.trainer = paddle.trainer.SGD(layer.sum_cost(reduced), model.parameters, plain_descent())
    before = model.parameters["table"]
    train(model, batch)
    change = model.parameters["table"] - before
    assert not change[[0, 4]].any()
    assert change.any() == (order != [1])


def test_a_sequence_against_one_label_suggests_pooling():
    model = bag(pooled=False)
    message = refusal(model, paddle.Error, [([1, 2, 3], 0)])
    for part in ("'scores'", "'label'", "level 1", "level 0", "pooling"):
        assert part in message
    assert train(model, [([1], 0)]) == train(bag(), [([1], 0)])


@pytest.mark.parametrize("trainer_count", [1, 4])
def test_trainer_count_never_changes_a_result(trainer_count):
    paddle.init(use_gpu=False, trainer_count=trainer_count)
    model = line()
    assert train(model, [(1, 1), (1, 2), (1, 3)]) == pytest.approx([4.666667])
    assert model.w() == pytest.approx(1.2)

    model = line()
    train(model, [(1, 1)] * 4)
    assert model.w() == pytest.approx(0.8)
    train(model, [(1, 1)])
    assert model.w() == pytest.approx(0.84)


def test_divergence_is_an_error_that_leaves_finite_parameters():
    model = line()
    with pytest.raises(paddle.NumericError, match=r"pass 0, batch \d+: .*layer '__") as caught:
        train(model, *[[(1000, 1)]] * 100)
    assert isinstance(caught.value, FloatingPointError)
    assert math.isfinite(model.w())
    assert archived(model.trainer.save_parameter_to_tar)[model.name].item() == model.w()


def test_a_nan_feature_is_traced_to_its_data_layer():
    model = line()
    with pytest.raises(paddle.NumericError, match=r"pass 0, batch 1: .*'x'"):
        train(model, [(1, 1)], [(1, 1), (math.nan, 1)])
    assert model.w() == pytest.approx(0.2)
    train(model, [(1, 1)])
    assert model.w() == pytest.approx(0.36)


def test_clipping_works_from_the_optimizer_and_from_the_parameter():
    models = [line(plain_descent(gradient_clipping_threshold=1))]
    models += [line(gradient_clipping_threshold=1), line()]
    for model in models:
        train(model, [(1, 100)])
    assert [model.w() for model in models] == pytest.approx([0.1, 0.1, 20])


def test_an_untouched_sparse_row_still_decays():
    decay = paddle.optimizer.L2Regularization(0.5)
    model = bag(plain_descent(regularization=decay), sparse_update=True)
    train(model, [([2], 0)], [([3], 1)], [([2, 4], 0)])
    for source in (model.parameters, archived(model.trainer.save_parameter_to_tar)):
        assert_allclose(source["table"][1], np.array([1, -1]) / 1.15, rtol=1e-6)


def test_outputs_of_different_widths_point_to_the_way_out():
    model = bag()
    outputs = [model.scores, layer.embedding(input=model.words, size=3)]
    parameters, batch = paddle.parameters.create(outputs), [([1, 2],), ([3],)]
    with pytest.raises(paddle.ModelError, match=r"Inference\.infer\(flatten_result=False\)"):
        paddle.infer(outputs, parameters, batch)
    arrays = paddle.inference.Inference(parameters, outputs).infer(batch, flatten_result=False)
    assert [array.shape for array in arrays] == [(2, 2), (3, 3)]


@pytest.mark.parametrize("freed_first", [0, 1])
def test_two_models_with_automatic_names_live_side_by_side(freed_first):
    def loaded(w):
        with paddle.scope():
            model = line()
        model.parameters[model.name] = np.array([[w]])
        with paddle.scope():
            return paddle.inference.Inference(archived(model.parameters.to_tar), line().output)

    models = [loaded(2), loaded(3)]
    paddle.init(use_gpu=False, trainer_count=1)
    assert [model.infer([(1,)]).item() for model in models * 2] == [2, 3, 2, 3]
    del models[freed_first]
    gc.collect()
    assert models[0].infer([(1,)]).item() == 3 - freed_first


def test_a_network_built_twice_is_told_about_scope():
    first, second = line(), line()
    with pytest.raises(paddle.ModelError, match=rf"{second.name}.*{first.name}.*scope\(\)"):
        paddle.infer(second.output, first.parameters, [(1,)])


def test_threads_share_one_model_while_others_come_and_go():
    model = paddle.inference.Inference(*recurrent_classifier())
    batches = [[(list(range(length)),)] * 3 for length in range(1, 41, 5)]

    def answers(batch):
        return [model.infer(batch) for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        results = pool.map(answers, batches)
        for _ in range(5):
            assert paddle.infer(*recurrent_classifier(), batches[0]).shape == (3, 3)
    for batch, seen in zip(batches, results, strict=True):
        assert_array_equal(seen, [model.infer(batch)] * 20)


def run_program(source):
    """Run Python in a process of its own, and return what it printed."""
    preamble = f"import sys; sys.path.insert(0, {os.path.dirname(small_models.__file__)!r})\n"
    preamble += "import sampan as paddle; from small_models import *\n"
    command = [sys.executable, "-c", preamble + textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_forked_child_infers_what_its_parent_did():
    printed = run_program("""
        import multiprocessing
        paddle.init(threads=4)
        model = paddle.inference.Inference(*recurrent_classifier(64))
        batch = [(list(range(30)),)] * 128
        def answer():
            return model.infer(batch).tolist()
        expected = answer()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(answer) == expected, answer() == expected)
    """)
    assert printed == ["True", "True"]


def test_a_signal_handler_can_stop_a_long_batch():
    printed = run_program("""
        import signal
        words = layer.data(name="words", type=data_type.integer_value_sequence(2))
        states = layer.recurrent(input=layer.embedding(input=words, size=2048))
        for _ in range(12):
            states = layer.recurrent(input=states, param_attr=paddle.attr.Param(name="shared"))
        model = paddle.inference.Inference(paddle.parameters.create(states), states)
        model.infer([([0],)])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            model.infer({"words": np.zeros((1, 20000), int)})  # minutes of work
        except KeyboardInterrupt:
            print("stopped", len(model.infer([([0, 1],)])))
    """)
    assert printed == ["stopped", "2"]


def test_the_process_exits_while_a_daemon_thread_computes():
    printed = run_program("""
        import threading
        model = paddle.inference.Inference(*recurrent_classifier())
        running = threading.Event()
        def serve():
            while True:
                model.infer([([1, 2, 3],)] * 8)
                running.set()
        threading.Thread(target=serve, daemon=True).start()
        print(running.wait(30))
    """)
    assert printed == ["True"]
