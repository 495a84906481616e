import json
from pathlib import Path

import numpy as np
import pytest
from v1_runs import HELPERS, figures

import sampan
from sampan.legacy import trainer_config_helpers as v1
from sampan.legacy.trainer import config_parser
from sampan.legacy.trainer.config_parser import parse_config


def parsed(work, text, arguments=""):
    work.write(text)
    return parse_config("config.py", arguments)


def description(config):
    return json.loads(config.model_config.SerializeToString())


def test_every_classic_name_is_there():
    names = Path(__file__).with_name("v1_names.txt").read_text().split()
    assert len(names) > 170
    assert [name for name in names if name not in v1.__all__] == []
    assert v1.maxid_layer is sampan.layer.max_id
    assert v1.layer_math.sqrt is sampan.op.sqrt
    assert "print" not in v1.__all__


def test_inputs_follow_a_depth_first_walk_through_groups(work):
    config = parsed(
        work,
        """
        unused, label, target, source, first = (data_layer(name, 4) for name in 'ultsf')
        boot = fc_layer(first, 4)
        def step(word, whole):
            before = memory('state', 4, boot_layer=boot)
            return fc_layer([last_seq(whole), word, before], 4, SoftmaxActivation(), 'state')
        states = recurrent_group(step, [target, StaticInput(source)])
        outputs(classification_cost(states, label))
        """,
    )
    assert config.model_config.input_layer_names == ["s", "t", "f", "l"]


def test_names_may_come_before_their_layers_and_nothing_is_pruned(work):
    config = parsed(
        work,
        """
        Inputs('b', 'a', 'idle')
        Outputs('hidden')
        a, b, idle = (data_layer(name, 2) for name in ('a', 'b', 'idle'))
        hidden = fc_layer(a, 2, name='hidden')
        sum_evaluator(fc_layer(hidden, 1), name='watched')
        square_error_cost(hidden, b, name='aside')
        fc_layer(data_layer('never_fed', 2), 2, name='starved')
        """,
    )
    whole = description(config)
    assert whole["inputs"] == ["b", "a", "idle"]
    assert whole["extra_outputs"] == ["__fc_layer_0__", "aside"]
    assert [record["name"] for record in whole["evaluators"]] == ["watched"]
    assert "_starved.w0" in [parameter.name for parameter in config.model_config.parameters]


def test_defaults_reach_only_later_parameters_that_set_nothing(work):
    config = parsed(
        work,
        """
        x = data_layer('x', 2)
        def layer(name, **given):
            return fc_layer(x, 1, param_attr=ParamAttr(name=name, **given), bias_attr=False)
        layer('early')
        settings(8, learning_method=MomentumOptimizer(0.9), regularization=[L2Regularization(0.1)],
                 gradient_clipping_threshold=5)
        default_initial_std(3)
        layer('late', l2_rate=0, initial_mean=1)
        outputs(layer('own', momentum=0.5, l2_rate=0.2, initial_std=2))
        """,
    )
    keys = ("momentum", "decay_rate", "gradient_clipping_threshold", "initial_std")
    early, late, own = ([p.get(key) for key in keys] for p in description(config)["parameters"])
    assert early == [None, None, None, pytest.approx(0.5**0.5)]
    assert late == [0.9, 0, 5, 3]
    assert own == [0.5, 0.2, 5, 2]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Adam", {"beta1": 0.5, "epsilon": 1e-3}),
        ("Adam", {"lazy": True}),
        ("Adamax", {"beta2": 0.9}),
        ("AdaGrad", {}),
        ("AdaDelta", {"rho": 0.5}),
        ("DecayedAdaGrad", {"epsilon": 0.1}),
        ("RMSProp", {"rho": 0.7}),
        ("Momentum", {"sparse": True}),
    ],
)
def test_settings_give_the_v2_optimizer(name, arguments):
    common = {"learning_rate": 0.3, "model_average": v1.ModelAverage(0.5, 7)}
    method = getattr(v1, f"{name}Optimizer")(**arguments)
    config = parse_config(lambda: v1.settings(8, learning_method=method, **common))
    expected = getattr(sampan.optimizer, name)(**arguments, **common)._settings()
    assert expected.items() <= config._optimizer()._settings().items()
    assert config.opt_config.batch_size == 8


def test_parses_are_independent_even_through_an_imported_module(work):
    Path("shared_net.py").write_text(
        HELPERS + "top = fc_layer(data_layer('x', 2), get_config_arg('width', int, 3))\n"
    )
    first = parsed(work, "import shared_net\ndefault_momentum(0.5)\noutputs(shared_net.top)")
    second = parse_config("config.py", "width=5")
    for config, width in ((first, 3), (second, 5)):
        weight = description(config)["parameters"][0]
        assert (weight["name"], weight["dims"]) == ("___fc_layer_0__.w0", [2, width])
        assert "momentum" not in weight


def test_import_runs_a_neighbour_and_the_result_has_the_classic_members(work):
    Path("parts").mkdir()
    Path("parts/main.conf").write_text("Import('net.conf', {'width': 3})\nSettings(batch_size=2)")
    Path("parts/net.conf").write_text(
        HELPERS + "define_py_data_sources2('a.list', None, ('m', 'n'), 'f')\n"
        "outputs(data_layer('x', width))"
    )
    config = parse_config("parts/main.conf", "")
    assert config.config_files == ["parts/main.conf", "parts/net.conf"]
    assert config.data_config.load_data_module == "m"
    assert not config.HasField("test_data_config")
    assert json.loads(config.SerializeToString())["opt_config"]["learning_rate"] == 1
    assert "x = data(): size 3" in str(config)
    config.ClearField("data_config")
    assert not config.HasField("data_config")


def test_config_arguments():
    seen = []

    def config():
        get = config_parser.get_config_arg
        seen.extend([get("a", bool), get("b", bool, True), get("c", bool, 7), get("d", int, 2)])
        seen.extend([get("e", str, "z"), get("f", float, 2)])

    parse_config(config, "a=True,b=0,c=,d=5, e=x=y,")
    assert seen == [True, False, 7, 5, "x=y", 2.0]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("get_config_arg('n', int)", "", "pass --config_args=n="),
        ("get_config_arg('n', int, 1)", "n=two", "config.py:2.*'two'"),
        ("get_config_arg('n', bool)", "n=2", "must be 1, true, 0 or false"),
        ("", "n", "must read k1=v1,k2=v2"),
        ("Settings(batchsize=1)", "", "did you mean batch_size"),
        ("Settings(learning_method='sgd')", "", "must be one of 'momentum'"),
        ("Settings(l2weight=0, l1weight=0.1)", "", r"l1weight is 0.1.*ParamAttr\(l1_rate"),
        ("Settings(usage_ratio=0.5)", "", "usage_ratio is 0.5, but can only be 1"),
        ("default_num_batches_regularization(4)", "", "can only be 1"),
        ("model_type('multi_nn')", "", "must be one of 'nn'"),
        ("settings(0)", "", "batch_size is 0"),
        ("settings(1, learning_rate=-1)", "", r"settings \(config.py:2\): learning_rate is -1"),
        ("Outputs('y')", "", "output 'y' is not"),
        ("Inputs('y'); fc_layer(data_layer('x', 1), 1, name='y')", "", "not the name of a data"),
        ("inputs(data_layer('x', 1)); outputs(data_layer('y', 1))", "", "need the data layer 'y'"),
        ("data_layer('x', 1); data_layer('x', 2)", "", "two layers"),
        ("define_py_data_sources2(None, None, 'm', 'f')", "", "both None"),
        ("define_py_data_sources2('a', None, 'm', 'f', {'f': lambda: 0})", "", "be pickled"),
        ("import paddle.trainer.config_parser as c; c.logger.fatal('no %d', 3)", "", "no 3"),
    ],
)
def test_mistakes(work, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        parsed(work, text, arguments)


def test_default_initial_values_reach_a_v2_program_too(work):
    config_parser.default_initial_mean(5)
    x = sampan.layer.data(name="x", type=sampan.data_type.dense_vector(2))
    weight = sampan.attr.Param(name="w", initial_std=0)
    assert (sampan.parameters.create(sampan.layer.fc(x, 2, param_attr=weight))["w"] == 5).all()


def test_default_names_count_for_each_function_and_restart_in_each_parse():
    def block(size, name=None):
        return name

    def other(size, name=None):
        return name

    wrap = v1.default_decorators.wrap_name_default
    first, second, seen = wrap()(block), wrap("block")(other), []
    for _ in range(2):
        parse_config(lambda: seen.extend([first(1), first(1, "n"), first(1, None), second(1)]))
    assert seen == ["__block_0__", "n", "__block_1__", "__block_0__"] * 2


@pytest.mark.parametrize(
    ("kind", "sample"),
    [("sequence", [[1.0], [2.0], [4.0]]), ("sub_sequence", [[[1.0]], [[2.0], [4.0]]])],
)
def test_a_reversed_group_reads_as_in_v2_whichever_level_the_data_has(work, kind, sample):
    def running_sum(x):
        def step(part):
            row = v1.last_seq(part) if kind == "sub_sequence" else part
            return v1.addto_layer([row, v1.memory("sum", 1)], name="sum")

        return v1.recurrent_group(step, x, reverse=True)

    of_type = getattr(sampan.data_type, f"dense_vector_{kind}")(1)
    net = running_sum(sampan.layer.data("x", of_type))
    expected = sampan.infer(net, sampan.parameters.create(net), [(sample,)])
    work.write(
        f"""
        define_py_data_sources2(None, ['-'], 'data', 'process')
        settings(1)
        def step(part):
            row = {"last_seq(part)" if kind == "sub_sequence" else "part"}
            return addto_layer([row, memory('sum', 1)], name='sum')
        outputs(recurrent_group(step, data_layer('x', 1), reverse=True))
        """,
        f"""
        @provider([dense_vector_{kind}(1)])
        def process(settings, line):
            yield {sample}
        """,
    )
    work.train("--job=test", "--init_model_path=.", "--predict_output_dir=.")
    found = figures(Path("rank-00000").read_text(), r"(\S+);")
    np.testing.assert_array_equal(found, expected.ravel())
