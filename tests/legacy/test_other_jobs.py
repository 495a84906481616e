import os
import re
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
from v1_runs import figures, messages, values

import sampan
from sampan._runtime import flags as _flags
from sampan.legacy._jobs import gradient_check, testing
from sampan.legacy.py_paddle import DataProviderConverter
from sampan.legacy.py_paddle import swig_paddle as api
from sampan.legacy.trainer.config_parser import parse_config

CLASSIFIER = """
predicts = get_config_arg('predict', bool, False)
define_py_data_sources2(['-'], ['-'], 'data', 'unlabelled' if predicts else 'labelled')
settings(2, learning_rate=0.1, learning_method=AdamOptimizer())
words = embedding_layer(data_layer('words', 5), 4, layer_attr=ExtraAttr(drop_rate=0.2))
scores = fc_layer(last_seq(simple_lstm(words, 3)), 2, SoftmaxActivation())
if predicts:
    outputs(maxid_layer(scores), scores)
else:
    outputs(classification_cost(scores, data_layer('label', 1), coeff=2))
"""
TEXTS = """
TEXTS = [[0, 1], [4, 3, 3], [1], [2, 4], [1, 0, 0]]

@provider({'label': integer_value(2), 'words': integer_value_sequence(5)})
def labelled(settings, line):
    for words in TEXTS:
        yield {'words': words, 'label': int(words[-1] > 2)}

@provider([integer_value_sequence(5)], should_shuffle=True)
def unlabelled(settings, line):
    return TEXTS
"""


def test_saved_passes_give_the_costs_of_their_tests(work):
    work.write_line()
    costs = figures(work.train("--num_passes=4"), r" cost=(\S+)")

    def tested(*flags):
        log = work.train("--job=test", *flags)
        found = re.findall(r" Pass=(\d+) samples=6 AvgCost=(\S+) Eval: ", log)
        return {int(number): float(cost) for number, cost in found}

    assert tested("--test_pass=2", "--num_passes=4") == {2: costs[2], 3: costs[3]}
    assert tested("--test_pass=1", "--num_passes=4", "--saving_period=2") == {2: costs[2]}
    assert tested("--init_model_path=out/pass-00001") == {0: costs[1]}
    Path("models").write_text("out/pass-00003\r\n\nout/pass-00000\n")
    assert tested("--model_list=models", "--init_model_path=none") == {0: costs[3], 1: costs[0]}
    assert "no saved pass" in work.refusal("--job=test", "--test_pass=3", "--num_passes=3")


def test_a_test_waits_for_its_pass(work, monkeypatch):
    work.write_line()
    work.train()
    os.rename("out", "later")
    monkeypatch.setattr(testing.time, "sleep", lambda seconds: os.rename("later", "out"))
    log = work.train("--job=test", "--test_pass=0", "--test_wait=1")
    assert [text[:7] for text in messages(log)] == ["Waiting", "Loading", " Pass=0"]


def test_predictions_are_those_of_v2_in_the_order_of_the_input(work):
    work.write(CLASSIFIER, TEXTS)
    work.train("--num_passes=12")
    flags = ["--job=test", "--init_model_path=out/pass-00011", "--config_args=predict=1"]
    log = work.train(*flags, "--predict_output_dir=a/b", "--log_period=2")
    assert messages(log)[1:] == [
        " Batch=2 samples=4 AvgCost=0",
        " Pass=0 samples=5 AvgCost=0 Eval: ",
    ]

    data = sampan.layer.data("words", sampan.data_type.integer_value_sequence(5))
    words = sampan.layer.embedding(data, 4, layer_attr=sampan.attr.Extra(drop_rate=0.2))
    summary = sampan.layer.last_seq(sampan.networks.simple_lstm(words, 3))
    scores = sampan.layer.fc(summary, 2, sampan.activation.Softmax())
    texts = [([0, 1],), ([4, 3, 3],), ([1],), ([2, 4],), ([1, 0, 0],)]
    rows = sampan.infer(scores, sampan.parameters.Parameters.load("out/pass-00011"), texts)
    expected = [f"{label};{p:g} {q:g};" for label, (p, q) in zip("01010", rows, strict=True)]
    assert Path("a/b/rank-00000").read_text().splitlines() == expected


def test_generation_writes_its_text_with_ids_from_off_the_path(work):
    Path("words").write_text("<s>\n<e>\nyes\n")
    work.write(
        """
        define_py_data_sources2(None, ['-'], 'data', 'process')
        settings(1)
        def step(source, word):
            return fc_layer([source, word], 3, SoftmaxActivation())
        given = [StaticInput(data_layer('source', 1)), GeneratedInput(3, 'table', 2)]
        found = beam_search(step, given, 0, 1, beam_size=2, max_length=3)
        seqtext_printer_evaluator(found, 'result', data_layer('id', 1), 'words', name='text')
        outputs(found)
        """,
        """
        @provider([dense_vector(1), integer_value(9)])
        def process(settings, line):
            return [([0.5], 7), ([-1.0], 8)]
        """,
    )
    log = work.train("--job=test", "--init_model_path=.", "--load_missing_parameter_strategy=rand")
    result = r"{}\n(?:[01]\t-[\d.]+\t(?: (?:<s>|<e>|yes))+\n){{2}}\n"
    assert re.fullmatch(result.format(7) + result.format(8), Path("result").read_text())
    assert re.fullmatch(r" Pass=0 samples=2 AvgCost=-\S+ Eval: text=0 ", messages(log)[-1])


def test_checkgrad_accepts_right_gradients(work):
    work.write(CLASSIFIER, TEXTS)
    log = work.train("--job=checkgrad", "--checkgrad_eps=1e-4")
    assert "original cost=" in log
    line = r"\S+ +step=\S+ +cost1=\S+ +cost2=\S+ +true_delta=\S+ +analytic_delta=\S+ +diff=(\S+)\n"
    assert figures(log, line) == pytest.approx([0] * 6, abs=0.01)
    assert not os.path.exists("out")


def test_checkgrad_marks_a_wrong_gradient():
    point, rng = np.array([1.0, 2.0]), np.random.default_rng(0)
    text = gradient_check._compare(lambda p: float(p @ p), point, 2.1 * point, 1e-2, rng)
    assert text.endswith(" ***")


@pytest.mark.parametrize("fresh", [False, True])
def test_the_time_job_trains_on_one_batch_or_on_fresh_ones(work, fresh):
    work.write(CLASSIFIER, TEXTS)
    threads = set(threading.enumerate())
    log = work.train("--job=time", "--test_period=6", "--log_period=16", f"--feed_data={fresh}")
    assert f"Batch=16 samples={30 if fresh else 32} " in log
    assert re.search(r"Stat=FwdBwd +total=\S+ +avg=\S+ +max=\S+ +min=\S+ +count=6", log)
    assert log.splitlines()[-1].split()[7] == re.findall(r"avg=\S+", log)[0]
    assert set(threading.enumerate()) <= threads


def test_a_table_that_servers_saved_in_parts_loads_as_a_whole_one(work):
    work.write(
        """
        define_py_data_sources2(['a'], ['a'], 'data', 'process')
        settings(7)
        outputs(embedding_layer(data_layer('x', 7), 2, param_attr=ParamAttr(name='table')))
        """,
        "process = provider([integer_value(7)])(lambda settings, line: range(7))",
    )
    Path("model").mkdir()
    table = np.arange(14, dtype="<f4").reshape(7, 2)
    for shard, rows in enumerate([[0, 1, 6], [2, 3], [4, 5]]):
        header = struct.pack("<iIQ", 0, 4, 2 * len(rows))
        Path(f"model/table.{shard}-of-3.block-2").write_bytes(header + table[rows].tobytes())
    flags = ["--job=test", "--init_model_path=model", "--predict_output_dir=."]
    work.train(*flags)
    assert Path("rank-00000").read_text().splitlines() == [f"{a:g} {b:g};" for a, b in table]
    Path("model/table.1-of-3.block-2").unlink()
    assert "table.1-of-3.block-2" in work.refusal(*flags, "--load_missing_parameter_strategy=rand")


def test_a_merged_model_is_the_description_and_then_the_value_files(work):
    work.write_line()
    work.train()
    flags = ["--config_file=config.py", "--model_dir", "out/pass-00000"]
    assert "usage" in work.command("merge_model", *flags, status=2)
    work.command("merge_model", *flags, "--model_file=merged")
    merged = Path("merged").read_bytes()
    files = b"".join(Path("out/pass-00000", name).read_bytes() for name in "wb")
    assert merged[8 + struct.unpack_from("<q", merged)[0] :] == files
    assert values("out/pass-00000/w").size == 1


def test_the_small_commands(work):
    work.write_line()
    assert "fit = fc(x)" in work.command("dump_config", "config.py")
    work.command("make_diagram", "config.py", "net.dot")
    assert "digraph" in Path("net.dot").read_text()
    assert work.command("usage", "-l", "none.log", "--help", "-e") == ""
    version = work.command("version")
    assert re.fullmatch(r"Sampan \S+, compiled with\n(    with_\w+: O(N|FF)\n){8}", version)
    assert work.command("train", "--version") == version
    listed = set(re.findall(r"\w+", work.command("train", "--help")))
    assert listed >= _flags.TYPES.keys()


def test_a_mistyped_command_gets_a_suggestion(work, capsys):
    with pytest.raises(SystemExit, match="2"):
        work.command("trian")
    assert "did you mean train?" in capsys.readouterr().err


def test_features_of_hidden_layers_from_a_config_in_the_raw_style(work):
    work.write(
        """
        define_py_data_sources2(['-'], ['-'], 'data', 'process')
        default_momentum(0.9)
        default_decay_rate(1e-4)
        Settings(algorithm='sgd', batch_size=2, learning_rate=0.1, learning_rate_decay_a=0.5,
                 learning_rate_decay_b=100, learning_rate_schedule='discexp')
        Inputs('image', 'label')
        Outputs('conv', 'norm')
        conv = img_conv_layer(data_layer('image', 48), 3, 2, 'conv', 3, LinearActivation())
        norm = batch_norm_layer(conv, name='norm', use_global_stats=get_config_arg('test', bool))
        scores = fc_layer(img_pool_layer(norm, 2), 3, SoftmaxActivation())
        classification_cost(scores, data_layer('label', 1))
        """,
        """
        import numpy

        def hook(settings, **unused):
            settings.slots = [dense_slot(48), index_slot(1)]

        @provider(init_hook=hook, min_pool_size=0)
        def process(settings, line):
            for label in range(3):
                yield numpy.cos(numpy.arange(48.0) * (label + 1)), label
        """,
    )
    work.train()
    flags = ["--job=test", "--init_model_path=out/pass-00000", "--config_args=test=1"]
    assert "classification_error_evaluator=" in work.train(*flags, "--predict_output_dir=.")
    rows = np.reshape(figures(Path("rank-00000").read_text(), r"[^\s;]+"), (3, 2, 2, 4))
    scale, mean, variance, shift = (
        values(f"out/pass-00000/_norm.w{suffix}")[:, None] for suffix in (0, 1, 2, "bias")
    )
    expected = np.maximum((rows[:, 0] - mean) / np.sqrt(variance + 1e-5) * scale + shift, 0)
    np.testing.assert_allclose(rows[:, 1], expected, rtol=1e-3, atol=1e-4)
    assert shift.any()


def test_a_translator_generates_with_the_parameters_that_it_trained(work):
    work.write(
        """
        define_py_data_sources2(['-'], ['-'], 'data', 'process')
        settings(3, learning_rate=0.05, learning_method=AdamOptimizer())
        clip = ExtraAttr(error_clipping_threshold=0.01)
        encoded = simple_gru(embedding_layer(data_layer('source', 5), 6), 6, reverse=True)
        boot = fc_layer(first_seq(encoded), 6)

        def step(whole, word):
            state = memory('state', 6, boot_layer=boot)
            with mixed_layer(18) as gates:
                gates += full_matrix_projection(simple_attention(whole, whole, state))
                gates += full_matrix_projection(word)
            state = gru_step_naive_layer(gates, state, 6, 'state', layer_attr=clip)
            return fc_layer(state, 5, SoftmaxActivation())

        if get_config_arg('generates', bool):
            given = [StaticInput(encoded, True), GeneratedInput(5, 'target', 6)]
            found = beam_search(step, given, 0, 1, 2, 4, 'decoder', 1)
            seqtext_printer_evaluator(found, 'result')
            outputs(found)
        else:
            words = embedding_layer(data_layer('before', 5), 6, 'words', ParamAttr('target'))
            scores = recurrent_group(step, [StaticInput(encoded, True), words], name='decoder')
            outputs(classification_cost(scores, data_layer('next', 5)))
        """,
        """
        @provider(dict.fromkeys(['source', 'before', 'next'], integer_value_sequence(5)))
        def process(settings, line):
            for word in (2, 3, 4):
                yield {'source': [word, 2], 'before': [0, word], 'next': [word, 1]}
        """,
    )
    log = work.train("--num_passes=61", "--saving_period=60", "--log_error_clipping")
    assert "@decoder': needs clipping" in log
    flags = ["--job=test", "--test_pass=60", "--num_passes=61", "--config_args=generates=1"]
    work.train(*flags, "--log_error_clipping", "--show_layer_stat")
    assert Path("result").read_text() == "0\t 2 1\n1\t 3 1\n2\t 4 1\n"


def test_predict_file_points_to_the_flag_that_writes_scores(work):
    work.write_line()
    assert "--predict_output_dir writes" in work.train("--predict_file=scores")
    assert "--predict_output_dir" not in work.train()


def test_an_evaluator_without_data_is_refused_only_where_it_would_run(work):
    work.write_line()
    with Path("config.py").open("a") as config:
        config.write("sum_evaluator(fc_layer(data_layer('z', 1), 1), name='starved')")
    assert re.search("'starved' .* needs the data layer 'z'", work.refusal())
    machine = api.GradientMachine.createFromConfigProto(parse_config("config.py").model_config)
    convert = DataProviderConverter([sampan.data_type.dense_vector(1)] * 2)
    assert machine.forwardTest(convert([([0], [3])]))[0]["value"].shape == (1, 1)
    with pytest.raises(sampan.ModelError, match="starved"):
        machine.makeEvaluator()


def test_evaluators_of_one_name_all_report(work):
    work.write_line()
    with Path("config.py").open("a") as config:
        config.write("for n, k in ('s', 1), ('s', 2), ('s_1', 3): sum_evaluator(x * 0 + k, n)")
    assert "Eval: s=1 s_2=2 s_1=3 " in work.train()


def test_a_config_sees_some_flags(work):
    work.write_line()
    with Path("config.py").open("a") as config:
        config.write("print([get_config_arg(name, int, 9) for name in ('with_cost', 'use_gpu')])")
    assert "[1, 0]" in work.train()
    assert "[0, 5]" in work.train("--nowith_cost", "--config_args=use_gpu=5")


def test_a_configs_adagrad_takes_its_epsilon(work):
    work.write(
        """
        define_py_data_sources2(['1'], None, 'data', 'process')
        Settings(batch_size=1, learning_method='adagrad', ada_epsilon=16)
        weight = ParamAttr(name='w', initial_std=0)
        outputs(sum_cost(fc_layer(data_layer('x', 1), 1, LinearActivation(), None, weight, False)))
        """,
        "process = provider([dense_vector(1)])(lambda settings, line: [[3]])",
    )
    work.train()
    assert values("out/pass-00000/w") == pytest.approx([-3 / (3**2 + 16) ** 0.5])


def test_a_beam_size_that_a_prediction_would_not_follow_is_refused(work):
    work.write_line()
    with Path("config.py").open("a") as config:
        config.write("outputs(maxid_layer(y))")
    flags = ["--job=test", "--init_model_path=none", "--predict_output_dir=.", "--beam_size=2"]
    assert "keeps one id" in work.refusal(*flags)


COSTS = """
define_py_data_sources2(['-'], None, 'data', 'process')
settings(1, learning_rate=0.1)
x = data_layer('x', 1)
def line(name, x=x):
    weight = ParamAttr(name=name, initial_mean=1, initial_std=0)
    return fc_layer(x, 1, LinearActivation(), param_attr=weight, bias_attr=False)
y = line('a')
a = sum_cost(y)
b = recurrent_group(lambda row: sum_cost(line('b', row)), x)
"""


@pytest.mark.parametrize(
    ("ending", "reported", "expected"),
    [
        ("outputs(a, b)", 2, [0.9, 0.9]),
        ("outputs(a)", 1, [0.9, 0.9]),
        ("outputs(y)", 1, [0.9, 0.9]),
        ("outputs(3 * a)", 3, [0.7, 0.9]),
        ("3 * a; print_layer(b); outputs(a)", 1, [0.9, 0.9]),
        ("sum_cost(2 * b); outputs(a)", 1, [0.9, 0.8]),
    ],
)
def test_every_cost_of_a_config_trains_once(work, ending, reported, expected):
    provider = """
        @provider(input_types=[dense_vector_sequence(1)])
        def process(settings, line):
            yield [[[1.0]]]
        """
    work.write(COSTS + ending, provider)
    assert figures(work.train(), r"Pass=0 .*AvgCost=(\S+)") == [reported]
    found = [values(f"out/pass-00000/{name}")[0] for name in "ab"]
    np.testing.assert_allclose(found, expected, rtol=1e-6)

    machine = api.GradientMachine.createFromConfigProto(parse_config("config.py", "").model_config)
    batch = DataProviderConverter([sampan.data_type.dense_vector_sequence(1)])([([[1.0]],)])
    machine.forwardBackward(batch, api.Arguments.createArguments(0), api.PASS_TRAIN)
    buffers = [one.getBuf(api.PARAMETER_GRADIENT) for one in machine.getParameters()]
    steps = [0.1 * buffer.copyToNumpyArray()[0] for buffer in buffers]
    np.testing.assert_allclose(np.subtract(1, steps), expected, rtol=1e-6)


def test_a_config_without_a_cost_is_not_trained(work):
    work.write_line()
    work.write(Path("config.py").read_text().replace("square_error_cost(", "("))
    assert "nothing would be trained" in work.refusal()
