"""What Sampan 0.2 stored gives what it gave then. `results.json` has the inputs and the results."""

import json

import numpy as np
import pytest

import sampan as paddle
from file_layout import VERSION_2, take_apart
from sampan import pretrained, tasks
from sampan.parameters import Parameters
from small_models import bag, values_of

RECORDED = json.loads((VERSION_2 / "results.json").read_text(encoding="utf-8"))
BATCHES = [[([1, 2], 1), ([3], 0)], [([2], 1)], [([1, 4], 0)], [([0, 3], 1)]]


def plain(result):
    if isinstance(result, paddle.Ragged):
        return result.to_lists()
    if isinstance(result, np.ndarray):
        return result.tolist()
    if isinstance(result, dict):
        return {key: plain(value) for key, value in result.items()}
    return [*map(plain, result)] if isinstance(result, list | tuple) else result


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-4, abs=1e-4)
    else:
        assert found == expected


def estimators(path, inputs):
    return tasks.load(path).predict_records(inputs)


def encoders(path, inputs):
    return getattr(pretrained.load(path), path.stem)(inputs)


def models(path, inputs):
    return paddle.Model.load(path).predict(inputs)


def descriptions(path, inputs):
    parameters = Parameters.load(path.with_name("parameters.sampan"))
    with path.open("rb") as file:
        return paddle.inference.Inference(parameters, fileobj=file).infer(inputs)


def checkpoints(path, epochs):
    """It has an epoch of `fit`, a frozen parameter, and a gradient that waits for its update."""
    model = bag()
    rule = paddle.optimizer.Adam(learning_rate=0.1)
    trainer = paddle.trainer.SGD(model.cost, model.parameters, rule, accumulate=2)
    trainer.load_checkpoint(path)
    trainer.train(lambda: BATCHES, epochs, lambda _: None)
    return values_of(model.parameters)


# Each is named after the folder whose files it runs.
RUNS = {run.__name__: run for run in (estimators, encoders, models, descriptions, checkpoints)}


@pytest.mark.parametrize("name", RECORDED)
def test_a_file_gives_what_it_gave(name):
    path, recorded = VERSION_2 / name, RECORDED[name]
    found = RUNS[path.parent.name](path, recorded["inputs"])
    assert_same(plain(found), recorded["results"])


def test_the_files_are_of_their_version():
    headers = [take_apart(path.read_bytes())[0] for path in VERSION_2.rglob("*.sampan")]
    assert {header["__metadata__"]["sampan_format"] for header in headers} == {"2"}
