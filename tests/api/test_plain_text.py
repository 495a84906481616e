"""Users' names stay text wherever they are shown."""

import pytest

import sampan as paddle
from sampan import cli, data_type, layer
from sampan._errors import DataKeyError, warn_once

NAME = "a\x1b[2J\x07\x9b\r\u202eb"
SHOWN = r"a\x1b[2J\x07\x9b\r\u202eb"


@pytest.fixture
def network():
    data = layer.data(NAME, data_type.dense_vector(2))
    return data, layer.fc(data, 2, name=f"{NAME}2")


def is_plain(text):
    return SHOWN in text and text.replace("\n", "").isprintable()


def test_reprs(network):
    data, scores = network
    parameters = paddle.parameters.create(scores)
    model = paddle.Model(scores, parameters)
    topology = paddle.topology.Topology(scores)
    term, evaluator = layer.full_matrix_projection(data), paddle.evaluator.sum(data, name=NAME)
    for thing in (data, term, evaluator, topology, topology.proto(), model, model.summary()):
        assert is_plain(repr(thing)), type(thing)


def test_errors_and_warnings(network):
    model = paddle.Model(network[1], paddle.parameters.create(network[1]))
    with pytest.raises(paddle.DataError) as caught:
        model.predict([([1, 2, 3],)])
    assert is_plain(str(caught.value))
    assert str(DataKeyError(NAME)) == SHOWN
    with pytest.warns(UserWarning, match="x1b") as warned:
        warn_once(NAME)
    assert is_plain(str(warned[0].message))


def test_inspect(network, tmp_path, capsys):
    path = tmp_path / NAME
    paddle.Model(network[1], paddle.parameters.create(network[1]), {NAME: NAME}).save(path)
    assert cli.main(["inspect", str(path)]) == 0
    assert is_plain(capsys.readouterr().out)
