"""The ways from a v2 program and a v1 config to a model file, as docs/migrating.md gives them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from classic_runs import run, write
from v1_runs import values

import sampan
from sampan.legacy.trainer.config_parser import parse_config
from servers import serving

PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")
SECTION = PAGE.split("## Making a model file")[1].split("\n## ")[0]

V2_PROGRAM = """# -*- coding: utf-8 -*-
import paddle.v2 as paddle

paddle.init(use_gpu=False, trainer_count=1)
word_dict = {"good": 0, "好": 1, "zwö": 2}
text = paddle.layer.data("text", paddle.data_type.integer_value_sequence(len(word_dict)))
pooled = paddle.layer.pooling(paddle.layer.embedding(text, 4))
output = paddle.layer.fc(pooled, 2, act=paddle.activation.Softmax())
parameters = paddle.parameters.create(output)
print paddle.infer(output, parameters, [([word_dict["好"], word_dict["zwö"]],)]).tolist()
"""
PROVIDER = """
@provider(input_types={"words": integer_value_sequence(5), "label": integer_value(2)})
def process(settings, line):
    for i in range(8):
        yield {"words": [i % 5, 1], "label": i % 2}
"""
CONFIG = """
predicts = get_config_arg("is_predict", bool, False)
if get_config_arg("has_data", bool, True):
    define_py_data_sources2(["one"], None, "data", "process")
settings(batch_size=4, learning_rate=0.1)
steps = embedding_layer(data_layer("words", 5), 3, "steps", ParamAttr(name="table"))
pooled = pooling_layer(steps)
scores = fc_layer(pooled, 2, SoftmaxActivation(), "scores", ParamAttr(name="w"), False)
outputs(scores if predicts else classification_cost(scores, data_layer("label", 2)))
"""
GENERATOR = """
def step(source, word):
    return fc_layer([source, word], 4, SoftmaxActivation())

inputs = [StaticInput(data_layer("source", 2)), GeneratedInput(4, "table", 3)]
search = beam_search(step, inputs, bos_id=0, eos_id=1, beam_size=2, max_length=3)
seqtext_printer_evaluator(search, "found.txt", id_input=data_layer("number", 1))
outputs(search)
"""
CONVERT = ["convert", "out/pass-00000", "--config=config.py", "--output=model.sampan"]


def block(language):
    return re.search(f"```{language}\n(.*?)```", SECTION, re.DOTALL)[1]


def test_the_manual_s_two_lines_save_a_v2_program_s_model(tmp_path):
    write(tmp_path, {"infer.py": V2_PROGRAM + block("python")})
    done = run(tmp_path, "infer.py")
    assert "Warning" not in done.stderr
    model = sampan.Model.load(tmp_path / "model.sampan")
    ids = [model.metadata["words"][word] for word in ("好", "zwö")]
    np.testing.assert_allclose(model.predict([(ids,)]), json.loads(done.stdout), 1e-5)


@pytest.fixture
def trained(work):
    work.write(CONFIG, PROVIDER)
    work.train()
    return work


def scores_of(ids, folder="out/pass-00000"):
    table, w = (values(f"{folder}/{name}") for name in ("table", "w"))
    odds = np.exp(table.reshape(5, 3)[ids].max(axis=0) @ w.reshape(3, 2))
    return odds / odds.sum()


def test_the_manual_s_command_makes_a_model_that_is_served(work):
    work.write(CONFIG, PROVIDER)
    work.train("--save_dir=output", "--num_passes=10")
    Path("config.py").rename("trainer_config.py")
    work.command(*block("sh").split()[1:])
    with serving("model.sampan") as client:
        (found,) = client.predict([{"words": [4, 0]}])
    np.testing.assert_allclose(found, scores_of([4, 0], "output/pass-00009"), 1e-5)


@pytest.mark.parametrize(
    "options", ["", "--config-args has_data=0 --type words=integer_value_sequence"]
)
def test_named_layers_need_no_label(trained, options):
    trained.command(*CONVERT, "--layer=scores", "--layer=steps", *options.split())
    model = sampan.Model.load("model.sampan")
    scores, steps = model.predict([([2, 3, 0],)])
    np.testing.assert_allclose(scores[0], scores_of([2, 3, 0]), 1e-5)
    assert steps.values.shape == (3, 3)
    assert model._network.description["levels"] == {"words": 1, "steps": 1, "scores": 0}


def test_a_search_is_converted_without_its_printer(work):
    work.write(GENERATOR)
    search = parse_config("config.py")._topology().get_layer("__beam_search_predict__")
    with open("values.tar", "wb") as file:
        sampan.parameters.create(search).to_tar(file)
    work.command("convert", "values.tar", *CONVERT[2:], "--type=source=dense_vector")
    (found,) = sampan.Model.load("model.sampan").generate([([0.5, -1],)])
    assert len(found) == 2
    assert not Path("found.txt").exists()


def test_what_convert_refuses_of_a_config(trained):
    config = "out/pass-00000 --output=model.sampan --config=config.py"
    for arguments, complaint in [
        (config, "perhaps with --layer scores"),
        (f"{config} --layer=none", "no layer 'none'"),
        (f"{config} --layer=scores --config-args=has_data=0", "--type words="),
        (f"{config} --layer=scores --type=text=dense_vector", "the inputs are ['words']"),
        (f"{config} --layer=scores --type=words=integer_value", "sequence"),
        (f"{config} --shape=words=1", "--shape is for Fluid"),
        (f"{config} --layer=scores --output=config.py --force", "would overwrite"),
        (f"{config} --layer=scores --output=out/pass-00000/w --force", "would overwrite"),
        ("out --output=model.sampan --config=config.py --layer=scores", "pass of this network\n"),
        ("out/pass-00000 --output=model.sampan", "needs --config"),
        ("out/pass-00000 --output=model.sampan --layer=scores", "--layer needs --config"),
    ]:
        assert complaint in trained.command("convert", *arguments.split(), status=1)
    assert not Path("model.sampan").exists()
