"""Sampan against the results that PaddlePaddle 0.11.0 recorded."""

import io
import json
import tarfile

import numpy as np
import pytest

import sampan as paddle
from conformance import compare, harness

TOPICS = sorted(path.name for path in (harness.HERE / "expected").iterdir())

CASES = {name: function for topic in TOPICS for name, function in harness.discover(topic).items()}
ARCHIVE = (harness.HERE / "files" / "parameters.tar").read_bytes()


@pytest.fixture(autouse=True)
def fresh_names_and_seed():
    paddle.init(use_gpu=False, trainer_count=1, seed=1)
    with paddle.scope():
        yield


def assert_agree(seen, expected):
    problems = compare.differences(seen, expected)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("name", [name for name in CASES if name not in harness.CORRECTED])
def test_case(name):
    assert_agree(harness.observe(paddle, name, CASES[name]), harness.recorded(name))


@pytest.mark.parametrize("topic", TOPICS)
def test_every_record_has_its_case(topic):
    records = (harness.HERE / "expected" / topic).glob("*.json")
    assert {f"{topic}/{path.stem}" for path in records} == set(harness.discover(topic))


def test_an_archive_of_the_original_gives_its_predictions():
    sample = json.loads((harness.HERE / "files" / "parameters.json").read_text())
    ids = paddle.layer.data(name="words", type=paddle.data_type.integer_value_sequence(12))
    words = paddle.layer.embedding(input=ids, size=4)
    summary = paddle.layer.last_seq(input=paddle.networks.simple_lstm(input=words, size=3))
    scores = paddle.layer.fc(input=summary, size=3, act=paddle.activation.Softmax())
    parameters = paddle.parameters.Parameters.from_tar(io.BytesIO(ARCHIVE))

    seen = {f"shape/{name}": np.array(parameters.get_shape(name)) for name in parameters.names()}
    seen["infer/scores"] = paddle.infer(
        output_layer=scores, parameters=parameters, input=sample["input"]
    )
    assert_agree(seen, sample["expected"])


def value_members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        names = [name for name in archive.getnames() if not name.endswith(".protobuf")]
        return {name: archive.extractfile(name).read() for name in names}


def test_an_archive_of_the_original_is_saved_with_the_same_values():
    saved = io.BytesIO()
    paddle.parameters.Parameters.from_tar(io.BytesIO(ARCHIVE)).to_tar(saved)
    assert value_members(saved.getvalue()) == value_members(ARCHIVE)
