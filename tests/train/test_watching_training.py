"""`log_dir` and `profile`."""

import resource
import struct
import threading

import pytest
from tensorboardX.proto.event_pb2 import Event

import sampan as paddle
from resumable_run import BATCHES, build, reader
from small_models import line, values_of


def scalars(folder):
    """Read TensorBoard's records: a length, a checksum, an event and another checksum."""
    found = {}
    for path in folder.iterdir():
        data = path.read_bytes()
        while data:
            (length,) = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            for value in event.summary.value:
                found.setdefault(value.tag, {})[event.step] = value.simple_value
    return found


def test_the_log_has_batches_passes_and_tests(tmp_path):
    model, threads = line(), set(threading.enumerate())

    def on_event(event):
        if isinstance(event, paddle.event.EndPass):
            model.trainer.test(lambda: [[(1, 1)]])

    model.trainer.train(lambda: [[(1, 1)]] * 2, 1, on_event, log_dir=tmp_path)
    model.trainer.train(lambda: [[(1, 1)]], log_dir=tmp_path)
    assert scalars(tmp_path) == {
        "batch/cost": pytest.approx({1: 1, 2: 0.64, 3: 0.4096}),
        "pass/cost": pytest.approx({2: 0.82, 3: 0.4096}),
        "test/cost": pytest.approx({2: 0.4096}),
    }
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("room", [0, 100, 10_000])
def test_training_goes_on_when_the_log_has_no_room(room, tmp_path):
    model, limits = line(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.warns(UserWarning, match=r"the log in .* stopped.*training goes on"):  # noqa: PT031
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            model.trainer.train(lambda: [[(1, 1)]] * 500, log_dir=tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "at update 500" in repr(model.trainer)


def test_a_resumed_log_goes_on_counting(tmp_path):
    for passes in (1, 2):
        build().trainer.train(reader, passes, log_dir=tmp_path / "log", checkpoint_dir=tmp_path)
    errors = scalars(tmp_path / "log")["batch/classification_error_evaluator"]
    assert sorted(errors) == list(range(1, 2 * BATCHES + 1))


def test_a_profile_covers_the_steps_of_a_loop_and_changes_nothing():
    unprofiled = build()
    unprofiled.trainer.train(reader)
    model = build()
    profile = model.trainer.profile(reader, 3)
    assert (profile.batches, profile.samples) == (3, 12)
    types = {layer.name: layer.type for layer in model.trainer.get_topology_proto().layers}
    (cell,) = [name for name in profile.layers if types.get(name) == "gru_step"]
    assert min(profile.layers[cell]) > 0
    assert 0 < sum(map(sum, profile.layers.values())) + profile.update < profile.total
    assert cell in str(profile)
    assert "memory peak" in profile._repr_html_()

    build()  # seeds the generators
    model.trainer.train(reader)
    assert values_of(model.parameters) == values_of(unprofiled.parameters)


def test_the_memory_peak_holds_values_gradients_and_moments():
    x = paddle.layer.data("x", paddle.data_type.dense_vector(500))
    cost = paddle.layer.sum_cost(paddle.layer.fc(x, 500))
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), paddle.optimizer.Adam())
    assert 4e6 <= trainer.profile(lambda: [[([1] * 500,)]]).peak_bytes < 14e6
    with pytest.raises(paddle.DataError, match="no samples"):
        trainer.profile(lambda: [[]])
