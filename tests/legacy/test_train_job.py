import contextlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
from v1_runs import LINE_PROVIDER, figures, messages, values

import sampan
from sampan._base.locks import FolderLock
from sampan._formats import archive

X = np.arange(20) % 10 * 0.1


def descent(w, b, rates, batch=4):
    """Yield the line's parameters after each update."""
    for number, rate in enumerate(rates):
        x = X[number * batch % 20 :][:batch]
        error = 2 * (w * x + b - 2 * x - 0.3)
        w, b = w - rate * (error @ x), b - rate * error.sum()
        yield w, b


def line(folder):
    return values(f"{folder}/w")[0], values(f"{folder}/b")[0]


def test_a_pass_is_logged_tested_and_saved(work):
    work.write_line()
    log = work.train("--num_passes", "60", "-log_period=3", "--nouse_gpu", "--trainer_count=4")
    assert [re.sub(r"(?i)(cost=)\S+", r"\1#", text) for text in messages(log)[:4]] == [
        " Batch=3 samples=12 AvgCost=# CurrentCost=# Eval:  CurrentEval: ",
        " Pass=0 Batch=5 samples=20 AvgCost=# Eval: ",
        " Test samples=6 cost=# Eval: ",
        "Saving parameters to out/pass-00000",
    ]
    assert len(re.findall(r"Test .*\n.*pass-\d+", log)) == 60
    assert log.count("\n..\n") >= 119
    assert sorted(os.listdir("out/pass-00059")) == ["b", "config.py", "done", "path.txt", "w"]
    assert line("out/pass-00059") == pytest.approx((2, 0.3), abs=0.01)


def test_resuming_goes_on_from_the_pass_before(work):
    work.write_line()
    work.train("--num_passes=3", "--save_dir=whole")
    work.train()
    log = work.train("--start_pass=1", "--num_passes=2")
    assert figures(log, r"Pass=(\d+)") == [1, 2]
    assert line("out/pass-00002") == line("whole/pass-00002")
    os.remove("out/pass-00000/done")
    assert "has no file 'done'" in work.refusal("--start_pass=1")


def test_which_folders_are_kept(work):
    work.write_line()
    work.train("--num_passes=5", "--saving_period=2", "--save_only_one")
    assert os.listdir("out") == ["pass-00004"]
    log = work.train("--save_dir=b", "--saving_period_by_batches=2", "--test_period=4")
    assert sorted(os.listdir("b")) == ["pass-00000", "pass-00000-001", "pass-00000-002"]
    assert log.count("Test samples") == 4


def test_a_failed_save_leaves_the_old_folder_and_a_good_one_the_users_files(work, monkeypatch):
    work.write_line()
    work.train()
    Path("out/pass-00000/notes").write_text("mine")
    before = line("out/pass-00000")

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(archive, "write_values", full)
        assert "No space left" in work.refusal("--seed=2")
    assert line("out/pass-00000") == before
    work.train("--seed=2")
    assert line("out/pass-00000") != before
    assert Path("out/pass-00000/notes").read_text() == "mine"
    assert os.listdir("out") == ["pass-00000"]


def test_missing_and_damaged_parameters(work):
    work.write_line()
    work.train()
    os.remove("out/pass-00000/b")
    flags = ["--init_model_path=out/pass-00000", "--save_dir=new"]
    assert "has no parameter 'b'" in work.refusal(*flags)
    work.train(*flags, "--load_missing_parameter_strategy=zero")
    *_, expected = descent(values("out/pass-00000/w")[0], 0, [0.05] * 5)
    assert line("new/pass-00000") == pytest.approx(expected, rel=1e-5)
    work.train(*flags, "--load_missing_parameter_strategy=rand")
    assert line("new/pass-00000") != pytest.approx(expected, rel=1e-3)
    Path("out/pass-00000/b").write_bytes(b"\0\0\0\0\4\0\0\0\2" + bytes(15))
    assert "holds 2 values, but parameter 'b' has 1" in work.refusal(*flags)


def test_tests_and_saves_use_the_average_while_training_goes_on_from_the_values(work):
    work.write_line()
    work.train("--save_dir=start")
    work.write_line("model_average=ModelAverage(1.0)")
    flags = ["--init_model_path=start/pass-00000", "--log_period=1", "--average_test_period=3"]
    log = work.train(*flags, "--test_period=2")
    steps = np.array(list(descent(*line("start/pass-00000"), [0.05] * 5)))
    assert line("out/pass-00000") == pytest.approx(steps.mean(axis=0), rel=1e-5)

    def cost(point, x):
        return np.mean((point[0] * x + point[1] - 2 * x - 0.3) ** 2)

    tests = [cost(steps[:count].mean(axis=0), X[:6]) for count in (2, 4, 5)]
    assert figures(log, r"Test samples=6 cost=(\S+)") == pytest.approx(tests, rel=1e-4)
    averaged = [cost(steps[:2].mean(axis=0), X[8:12])]
    assert figures(log, r"Averaged parameter: cost=(\S+)") == pytest.approx(averaged, rel=1e-4)


def test_weights_count_as_samples_in_the_log_and_the_schedule(work):
    work.write_line()
    work.train("--save_dir=start")
    work.write_line("learning_rate_schedule='linear', learning_rate_decay_a=1e-3")
    weighed = LINE_PROVIDER.replace("should_", "calc_batch_size=lambda sample: 2, should_")
    work.write(provider=weighed)
    log = work.train("--init_model_path=start/pass-00000")
    assert "Pass=0 Batch=10 samples=40 " in log
    rates = [0.05 - 4e-3 * number for number in range(1, 11)]
    *_, expected = descent(*line("start/pass-00000"), rates, batch=2)
    assert line("out/pass-00000") == pytest.approx(expected, rel=1e-5)


def test_a_tagger_with_evaluators_off_the_path_and_an_unread_input(work):
    work.write(
        """
        define_py_data_sources2(['-'], ['-'], 'data', 'process')
        settings(2, learning_rate=0.5, regularization=L2Regularization(1e-4))
        default_device(0)
        junk, features, tags = data_layer('junk', 5), data_layer('features', 3), data_layer('t', 3)
        scores = fc_layer(features, 3, LinearActivation(), param_attr=ParamAttr(sparse_update=True))
        shared = ParamAttr(name='crfw', initial_std=0)
        cost = crf_layer(scores, tags, param_attr=shared, layer_attr=ExtraAttr(device=-1))
        best = crf_decoding_layer(scores, 3, tags, shared)
        sum_evaluator(best, name='error')
        chunk_evaluator(best, tags, 'IOB', 1, name='f1')
        inputs(junk, tags, features)
        outputs(cost)
        """,
        """
        @provider([integer_sequence(5), integer_sequence(3), sparse_binary_vector_sequence(3)])
        def process(settings, line):
            for tags in ([0, 1, 2, 0], [2, 0, 1], [0, 0]):
                yield [0xffffffff], tags, [[tag] for tag in tags]
        """,
    )
    last = messages(work.train("--num_passes=8", "--parallel_nn=1"))[-2]
    assert last.endswith("Eval: error=0 f1=1 true_chunks=5 result_chunks=5 correct_chunks=5 ")


@pytest.mark.parametrize(
    ("kind", "samples"),
    [
        ("integer_value", "[1, ID]"),
        ("integer_value_sequence", "[(1, ID), numpy.array([ID, 2]), []]"),
        ("integer_value_sub_sequence", "[[[1], [ID, 2]], [[ID]]]"),
    ],
)
def test_the_largest_unsigned_id_is_the_one_without_a_row(work, kind, samples):
    config = """
        define_py_data_sources2(['a'], None, 'data', 'process')
        settings(2, learning_rate=0.1)
        outputs(sum_cost(embedding_layer(data_layer('x', 3), 2, param_attr=ParamAttr(name='w'))))
        """
    provider = f"import numpy\nprocess = provider([{kind}(3)])(lambda settings, line: {samples})"
    saved = []
    for spelling in ("-1", "0xffffffff"):
        work.write(config, provider.replace("ID", spelling))
        work.train()
        saved.append(values("out/pass-00000/w").tolist())
    assert saved[0] == saved[1]
    work.write(config, provider.replace("ID", "0xfffffffe"))
    assert "got the id 4294967294" in work.refusal()


def test_the_reports_on_parameters_layers_and_clipping(work):
    extra = "ExtraAttr(error_clipping_threshold=0.01)"
    work.write_line("gradient_clipping_threshold=0.001", test=None, extra=extra)
    assert "clipping" not in work.train()
    flags = ["--show_layer_stat", "--log_clipping", "--log_error_clipping"]
    text = "\n".join(messages(work.train(*flags, "--show_parameter_stats_period=5")))
    assert "layer x: mean=0.15 std=0.111803 min=0 max=0.3" in text
    assert text.count("layer 'fit': needs clipping to 0.01: max_error=") == 5
    assert "parameter b needs clipping to 0.001: max_grad=0.04 " in text
    assert re.search(
        r"^b +avg_abs_val=\S+ +max_val=\S+ +avg_abs_grad=0.04 +max_grad=0.04", text, re.M
    )
    work.write_line("gradient_clipping_threshold=99", extra=extra.replace("0.01", "99"))
    assert "clipping" not in work.train(*flags)


def test_a_save_dir_that_another_run_uses_is_refused(work):
    work.write_line()
    with contextlib.closing(FolderLock("out", "--save_dir")):
        assert "another run is saving" in work.refusal("--num_passes=1")
    assert not os.listdir("out")


def test_prev_batch_state_joins_the_batches_of_a_pass(work):
    config = """
        define_py_data_sources2(None, ['%d'], 'data', 'process')
        settings(1)
        outputs(lstmemory(fc_layer(data_layer('x', 1), 4)))
        """
    provider = """
        @provider([dense_vector_sequence(1)])
        def process(settings, line):
            for start in range(0, 4, int(line)):
                yield [[float(x)] for x in range(start, start + int(line))]
        """
    flags = ["--job=test", "--init_model_path=.", "--load_missing_parameter_strategy=rand"]

    def states(length, *more):
        work.write(config % length, provider)
        work.train(*flags, "--predict_output_dir=.", *more)
        return figures(Path("rank-00000").read_text(), r"(\S+);")

    whole = states(4)
    assert states(2, "--prev_batch_state") == pytest.approx(whole, rel=1e-4)
    assert states(2) != pytest.approx(whole, rel=1e-4)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--num_pases=1", "--num_pases is not a known flag; did you mean --num_passes?"),
        ("--num_passes=few", "--num_passes is 'few', but must be an integer"),
        ("--log_period=0", "--log_period is 0, but must be at least 1"),
        ("--save_only_one=2", "must be true or false"),
        ("--job=predict", "must be one of train, test, checkgrad, time"),
        ("--save_dir", "--save_dir needs a value"),
        ("config.py", "'config.py' is not a flag"),
        ("--config=", "name the config file"),
        ("--config=none.py", "none.py: No such file"),
        ("--init_model_path=none", "none: No such model folder"),
        ("--save_dir=config.py", "config.py: File exists"),
        ("--job=test", "--job=test needs a model"),
        ("--diy_beam_search_prob_so=a.so", "loads no scoring libraries"),
        ("--loadsave_parameters_in_pserver", "has no parameter servers"),
    ],
)
def test_mistakes_in_flags(work, flag, message):
    work.write_line()
    assert message in work.refusal(flag)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("['20']", "['0']", "gave no samples in pass 0"),
        ("['6']", "['0']", "the test data has no samples"),
        ("['20']", "'none.list'", "none.list: No such file"),
        ("['20']", "None", "needs a train_list"),
        ("'data'", "'date'", "there is no module 'date'"),
        ("'process'", "'proces'", "it has process"),
        ("outputs(", "(", "the config has no outputs"),
        ("settings(", "dict(", "the config has no batch size"),
        ("'x', 1", "'x', 2", "batch 0: data layer 'x'"),
        ("0.05", "1e30", "The parameters are as before this batch"),
        ("'w'", "'../w'", "cannot be a model folder's file"),
        ("batch_size=4", "4, num_batches_per_send_parameter=2", "num_batches_per_send_parameter"),
    ],
)
def test_mistakes_in_configs(work, old, new, message):
    work.write_line()
    Path("config.py").write_text(Path("config.py").read_text().replace(old, new))
    assert message in work.refusal()


@pytest.mark.parametrize(
    ("file", "old", "new", "error"),
    [
        ("data.py", "i % 10", "open('none')", "FileNotFoundError"),
        ("data.py", "@provider", "import absent_module\n@provider", "ModuleNotFoundError"),
        ("config.py", "0.05", "rate", "NameError"),
        ("config.py", "0.05", "0.05 +", "SyntaxError"),
    ],
)
def test_a_failure_in_the_users_code_shows_their_lines(work, file, old, new, error):
    work.write_line()
    Path(file).write_text(Path(file).read_text().replace(old, new))
    log = work.train(status=1)
    assert log.splitlines()[-1].startswith(error)
    assert [Path(path).name for path in re.findall(r'File "(.*)"', log)] == [file]


def test_flags_come_from_the_environment_unless_they_are_given(work, monkeypatch):
    work.write_line()
    monkeypatch.setenv("PADDLE_INIT_LOG_PERIOD", "5")
    assert "CurrentCost" in work.train()
    assert "CurrentCost" not in work.train("--log_period=6")


def test_init_switches_the_reports_on_for_v2_too(work, caplog):
    sampan.init(show_layer_stat=True, log_clipping=True, log_error_clipping=True)
    x = sampan.layer.data("x", sampan.data_type.dense_vector(1))
    extra = sampan.attr.Extra(error_clipping_threshold=0.5)
    cost = sampan.layer.sum_cost(sampan.layer.fc(x, 1, name="fit", layer_attr=extra))
    rule = sampan.optimizer.Momentum(gradient_clipping_threshold=1e-6)
    sampan.trainer.SGD(cost, sampan.parameters.create(cost), rule).train(lambda: [[([0.1],)]])
    for text in ("layer x: mean=0.1", "'fit': needs clipping to 0.5", "_fit.w0 needs clipping"):
        assert text in caplog.text
