"""Sampan against the results that PaddlePaddle 0.11.0 recorded."""

import io
import json
import tarfile

import numpy as np
import pytest

import sampan as paddle
from conformance import compare, harness

TOPICS = sorted(path.name for path in (harness.HERE / "expected").iterdir())
# These records show faults of the original that Sampan does not share. Each has a test below.
FAULTY_RECORDS = {"projections/concat_of_projections", "nested/group_with_outer_memory_reverse"}

CASES = {
    name: function
    for topic in TOPICS
    for name, function in harness.discover(topic).items()
    if name not in FAULTY_RECORDS
}
ARCHIVE = (harness.HERE / "files" / "parameters.tar").read_bytes()


@pytest.fixture(autouse=True)
def fresh_names_and_seed():
    paddle.init(use_gpu=False, trainer_count=1, seed=1)
    with paddle.scope():
        yield


def assert_agree(seen, expected):
    problems = compare.differences(seen, expected)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    assert_agree(harness.observe(paddle, name, CASES[name]), harness.recorded(name))


@pytest.mark.parametrize("topic", TOPICS)
def test_every_record_has_its_case(topic):
    records = (harness.HERE / "expected" / topic).glob("*.json")
    assert {f"{topic}/{path.stem}" for path in records} == set(harness.discover(topic))


def test_the_original_misplaces_an_identity_projection_in_a_concat():
    """It wrote the projection's rows end to end, over other columns and other samples."""
    name = "projections/concat_of_projections"
    with pytest.warns(UserWarning, match="no bias"):
        seen = harness.observe(paddle, name, harness.discover("projections")[name])
    sums = np.arctanh(seen["infer/0/value"]).reshape(-1, 9)
    identity = sums[:, 2:5].flatten()
    sums[:, 2:5] = 0
    sums.flat[2 : 2 + identity.size] += identity
    recorded = harness.recorded(name)["infer/0/value"]
    np.testing.assert_allclose(np.tanh(sums).ravel(), np.ravel(recorded), atol=1e-5)


def test_the_original_reverses_only_the_outputs_of_a_nested_group():
    """It read the sub-sequences first to last, whatever `reverse` said."""
    name = "nested/group_with_outer_memory_reverse"
    forward = harness.discover("nested")["nested/group_with_outer_memory_forward"]
    states = harness.observe(paddle, name, forward)["infer/0/value"].reshape(-1, 3)
    samples = np.split(states, np.cumsum([3, 3, 2, 3]))
    recorded = harness.recorded(name)["infer/0/value"]
    turned = np.vstack([sample[::-1] for sample in samples])
    np.testing.assert_allclose(turned.ravel(), np.ravel(recorded), atol=1e-5)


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
