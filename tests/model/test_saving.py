"""Which values each way of saving or copying takes, and under which names."""

import copy
import io
import pickle
import threading

import numpy as np
import pytest

import sampan as paddle
from sampan import data_type, layer
from sampan.parameters import Parameters
from small_models import line, plain_descent, train, values_of


def through_tar(write):
    archive = io.BytesIO()
    write(archive)
    return Parameters.from_tar(io.BytesIO(archive.getvalue()))


def through_file(save, path):
    save(path)
    return Parameters.load(path)


def averaged():
    return plain_descent(model_average=paddle.optimizer.ModelAverage(1, 1_000_000))


def saved_weight(model, path):
    weight = through_file(model.parameters.save, path)[model.name].item()
    assert paddle.Model(model.output, model.parameters).predict([(1,)]).item() == weight
    return weight


def test_a_model_and_a_parameter_file_hold_the_averages(tmp_path):
    model = line(averaged())
    assert saved_weight(model, tmp_path / "p") == 0
    train(model, [(1, 1)], [(1, 1)])
    model.trainer.save_checkpoint(tmp_path / "c")
    del model.trainer
    assert saved_weight(model, tmp_path / "p") == pytest.approx(0.28)
    assert through_tar(model.parameters.to_tar)[model.name].item() == model.w()
    assert paddle.infer(model.output, model.parameters, [(1,)]).item() == pytest.approx(0.36)

    model.parameters[model.name] = np.array([[7]])
    assert saved_weight(model, tmp_path / "p") == 7
    paddle.trainer.SGD(model.cost, model.parameters, averaged()).load_checkpoint(tmp_path / "c")
    model.trainer = paddle.trainer.SGD(model.cost, model.parameters, plain_descent())
    assert saved_weight(model, tmp_path / "p") == pytest.approx(0.28)
    train(model, [(1, 1)])
    assert saved_weight(model, tmp_path / "p") == pytest.approx(0.488)


def twins(names):
    """Every update lowers every weight by the same amount."""
    x = layer.data("x", data_type.dense_vector(1))
    settings = {"act": paddle.activation.Linear(), "bias_attr": False}
    zeros = [paddle.attr.Param(name, initial_std=0) for name in names]
    output = layer.concat([layer.fc(x, 3000, param_attr=one, **settings) for one in zeros])
    return output, layer.sum_cost(output)


@pytest.mark.parametrize("rule", [plain_descent, averaged])
def test_every_way_of_saving_sees_one_update(rule, tmp_path):
    output, cost = twins("abcdefgh")
    parameters, done = paddle.parameters.create(cost), threading.Event()
    trainer = paddle.trainer.SGD(cost, parameters, rule())

    def batches():
        yield [(1,)]
        while not done.is_set():
            yield [(1,)]

    thread = threading.Thread(target=trainer.train, args=[batches])
    thread.start()
    try:
        for _ in range(15):
            for one in (
                through_file(parameters.save, tmp_path / "p"),
                through_file(trainer.save_checkpoint, tmp_path / "p"),
                through_file(paddle.Model(output, parameters).save, tmp_path / "p"),
                through_tar(parameters.to_tar),
                through_tar(trainer.save_parameter_to_tar),
                pickle.loads(pickle.dumps(parameters)),
                copy.deepcopy(parameters),
            ):
                assert len(np.unique([one[name] for name in one])) == 1
            assert len(np.unique(paddle.infer(output, parameters, [(1,)]))) == 1
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    "names", [["a.protobuf"], ["a", "a.protobuf"], [".protobuf", "._a", "a\tb", "\x1b", "é" * 100]]
)
def test_any_name_goes_through_archives_and_folders(names, tmp_path):
    parameters = paddle.parameters.create(twins(names)[1])
    for number, name in enumerate(names):
        parameters[name] = np.full((1, 3000), number)
        with open(tmp_path / name, "wb") as file:
            parameters.serialize(name, file)
    assert values_of(through_tar(parameters.to_tar)) == values_of(parameters)
    assert values_of(Parameters.load(tmp_path)) == values_of(parameters)
