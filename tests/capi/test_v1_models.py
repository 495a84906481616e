"""What the classic commands write from a config, whose data layers have no types."""

import subprocess
import sys

import numpy as np
import pytest

from capi.client import Input, Machine, Matrix, Trainer, Vector, c

CONFIG = """
from paddle.trainer_config_helpers import *
define_py_data_sources2(['a'], ['a'], 'data', 'process')
settings(3, learning_rate=0.1)
words, size = data_layer('words', 9), data_layer('size', 1)
text = last_seq(simple_lstm(embedding_layer(words, 4), 2))
scores = fc_layer([text, size], 2, SoftmaxActivation(), name='scores')
if get_config_arg('predict', bool, False):
    maxid_layer(scores, name='best')
    outputs(scores)
else:
    outputs(classification_cost(scores, data_layer('label', 1)))
"""
PROVIDER = """
from paddle.trainer.PyDataProvider2 import *
TYPES = {'words': integer_value_sequence(9), 'size': dense_vector(1), 'label': integer_value(2)}

@provider(TYPES)
def process(settings, line):
    for words in ([1, 2, 3], [8], [4, 0]):
        yield {'words': words, 'size': [len(words)], 'label': len(words) % 2}
"""
TWO_COSTS = """
from paddle.trainer_config_helpers import *
settings(1, learning_rate=0.1)
x = data_layer('x', 1)
a, b = (fc_layer(x, 1, LinearActivation(), name=name, bias_attr=False) for name in 'ab')
first, second = sum_cost(a, name='first'), sum_cost(b)
"""


@pytest.fixture
def sampan(tmp_path):
    def run(line):
        command = [sys.executable, "-m", "sampan", *line.split()]
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    return run


@pytest.mark.parametrize("outputs", ["first", "first, second", "a, first"])
def test_a_config_trains_all_its_costs_unless_one_is_named(outputs, sampan, tmp_path):
    (tmp_path / "config.py").write_text(f"{TWO_COSTS}outputs({outputs})")
    machine = Machine.from_description(sampan("dump_config config.py --binary"))
    c.gradient_machine_randomize_param(machine)
    x = Matrix.dense(np.float32([[1]]))

    def weights():
        machine.forward(x)
        return np.array([machine.layer_output(name).value().item() for name in "ab"])

    for layer, change in ((None, [-0.5, -0.5]), ("first", [-0.5, 0])):
        before = weights()
        Trainer(machine, layer, learning_rate=0.5).step(x)
        np.testing.assert_allclose(weights() - before, change, atol=1e-6)


def test_a_merged_or_dumped_config_predicts_as_the_test_job_does(sampan, tmp_path):
    (tmp_path / "config.py").write_text(CONFIG)
    (tmp_path / "data.py").write_text(PROVIDER)
    train, model, predict = "train --config=config.py", "out/pass-00000", "--config_args=predict=1"
    sampan(f"{train} --num_passes=1 --save_dir=out")
    sampan(f"{train} {predict} --job=test --init_model_path={model} --predict_output_dir=.")
    expected = np.loadtxt(tmp_path / "rank-00000", comments=";")

    sampan(f"merge_model --config_file=config.py {predict} --model_dir={model} --model_file=merged")
    dumped = Machine.from_description(sampan("dump_config config.py predict=1 --binary"))
    c.gradient_machine_load_parameter_from_disk(dumped, bytes(tmp_path / model))
    for machine in (Machine.from_file(tmp_path / "merged"), dumped):
        assert machine.names("input") == ["words", "size"]
        words = Input(Vector.of([1, 2, 3, 8, 4, 0]), ([0, 3, 4, 6],))
        scores = machine.forward(words, Matrix.dense(np.float32([[3], [1], [2]]))).value()
        np.testing.assert_allclose(scores, expected, atol=1e-5)
        assert machine.layer_output("best").fields()["id"].tolist() == scores.argmax(1).tolist()
