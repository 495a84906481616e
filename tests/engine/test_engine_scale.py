"""Memory and work follow the size of the job."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import sampan as paddle
from sampan import _core, activation, data_type, layer, networks
from sampan.layer import StaticInput, memory, recurrent_group

# The peak is the process's own, so each measurement has a fresh one.
PRELUDE = """
import numpy as np
import sampan as paddle
from sampan import _core, activation, data_type, layer, networks
from sampan.layer import GeneratedInput, StaticInput, memory, recurrent_group

def peak_of_training(cost, batch):
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Adam())
    before = {name: parameters[name] for name in parameters}
    trainer.train(lambda: [batch])
    assert all((parameters[name] != value).any() for name, value in before.items())
    return _core.memory_statistics()["peak_bytes"]
"""


def printed_by(program):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_one_very_long_sequence_among_short_ones_needs_no_padding():
    (peak,) = printed_by("""
        words = layer.data("words", data_type.integer_value_sequence(3))
        states = networks.simple_lstm(layer.embedding(words, 4), 4)
        top = recurrent_group(lambda x: layer.fc([x, memory("h", 4)], 4, name="h"), states)
        batch = [([1, 2],)] * 500 + [([0, 1] * 50_000,)] + [([],), ([2],)] * 250
        print(peak_of_training(layer.sum_cost(top), batch))
    """)
    # Padded, each value of width 4 would take 1.6 GB.
    assert int(peak) < 100_000 * 150 * 4


@pytest.mark.parametrize(
    "attention",
    [
        "simple_attention(source, keys, state)",
        "dot_product_attention(keys, source, state)",
        "multi_head_attention(state, keys, source, 64, 64, 2, 'dot-product attention')",
        "multi_head_attention(state, keys, source, 64, 64, 2, 'additive attention')",
    ],
)
def test_attention_copies_no_source_rows(attention):
    (peak,) = printed_by(f"""
        def step(x, source):
            keys, state = layer.fc(source, 256), memory("h", 256)
            return layer.fc([x, networks.{attention}], 256, name="h")

        source, target = (
            layer.embedding(layer.data(name, data_type.integer_value_sequence(200)), 256)
            for name in ("source", "target")
        )
        states = recurrent_group(step, [target, StaticInput(source)])
        print(peak_of_training(layer.sum_cost(states), [(range(200), range(200))] * 4))
    """)
    one_narrow_copy_for_each_step = 4 * 200 * 200 * 64 * 4
    assert int(peak) < one_narrow_copy_for_each_step


@pytest.mark.usefixtures("no_garbage")
def test_a_steady_step_of_nested_groups_asks_the_system_for_no_memory():
    def outer(part, source):
        state = memory("end", 8)

        def inner(x, source):
            seen = networks.simple_attention(source, source, memory("h", 8, boot_layer=state))
            return layer.fc([x, seen], 8, name="h")

        return layer.last_seq(recurrent_group(inner, [part, StaticInput(source)]), name="end")

    paddle.init(threads=1)  # on several, the largest number of live buffers depends on timing
    words = layer.embedding(layer.data("words", data_type.integer_value_sub_sequence(9)), 8)
    source = layer.embedding(layer.data("source", data_type.integer_value_sequence(9)), 32)
    top = recurrent_group(outer, [words, StaticInput(layer.lstmemory(source))])
    cost = layer.sum_cost(layer.fc(top, 1, activation.Square()))
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), paddle.optimizer.Adam())
    batch = [([[1, 2], [], [3] * 7], [4, 5, 6]), ([], [1]), ([[8] * 5], [])] * 6
    trainer.train(lambda: [batch] * 3)
    before = _core.memory_statistics()
    trainer.train(lambda: [batch] * 10)
    after = _core.memory_statistics()
    assert after["system_allocations"] == before["system_allocations"]
    assert after["live_bytes"] == before["live_bytes"]


def test_a_chain_of_ten_thousand_layers_trains():
    y = layer.data("x", data_type.dense_vector(1))
    for _ in range(10_000):
        y = layer.addto(y, bias_attr=paddle.attr.Param("bias", initial_std=0))
    cost = layer.sum_cost(y)
    parameters = paddle.parameters.create(cost)
    trainer = paddle.trainer.SGD(cost, parameters, paddle.optimizer.Momentum(learning_rate=1.0))
    trainer.train(lambda: [[([1.0],)]])
    np.testing.assert_array_equal(parameters["bias"], [[-10_000]])


def test_ctrl_c_stops_every_kind_of_loop():
    printed = printed_by("""
        import signal

        def heavy(x):
            for _ in range(24):
                x = layer.fc(x, 1024, param_attr=paddle.attr.Param("shared"), bias_attr=False)
            return x

        def tape(x):
            return layer.addto([x, heavy(memory("h", 1024))], name="h")

        def general(x):
            return layer.addto([x, layer.resize(heavy(memory("h", 1024)), 1024)], name="h")

        def search(x, token):
            return layer.fc(heavy(token), 2, activation.Softmax())

        words = layer.embedding(layer.data("words", data_type.integer_value_sequence(2)), 1024)
        endless = [StaticInput(words), GeneratedInput(2, "table", 1024)]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for output in (
            recurrent_group(tape, words),
            recurrent_group(general, words),
            layer.beam_search(search, endless, 0, 2, 2, 10**9),
        ):
            model = paddle.inference.Inference(paddle.parameters.create(output), output)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            try:
                model.infer({"words": np.zeros((2, 5000), int)})
            except KeyboardInterrupt:
                print("stopped")
    """)
    assert printed == ["stopped"] * 3
