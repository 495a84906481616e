import itertools
import re

import numpy as np
import pytest

import sampan as paddle
from sampan import activation, cli, data_type, layer, optimizer
from sampan._runtime import flags
from sampan.legacy.py_paddle import DataProviderConverter
from sampan.legacy.py_paddle import swig_paddle as api
from sampan.legacy.py_paddle.util import loadParameterFile

TYPES = [data_type.integer_value_sequence(6), data_type.integer_value(2)]
BATCHES = [[([1, 2, 3], 0), ([4], 1), ([2, 2], 1)], [([5, 1], 1), ([3], 0)], [([1], 0), ([4], 1)]]


@pytest.fixture(autouse=True)
def _fresh_names_and_flags(monkeypatch):
    monkeypatch.setattr(flags, "_given", {})
    paddle.init(seed=1)
    with paddle.scope():
        yield


def classifier(drop_rate=0.0):
    with paddle.scope():
        words, label = layer.data("words", TYPES[0]), layer.data("label", TYPES[1])
        table = paddle.attr.Param(name="table", sparse_update=True)
        hidden = layer.fc(
            layer.pooling(layer.embedding(words, 4, param_attr=table)),
            5,
            name="hidden",
            layer_attr=paddle.attr.Extra(drop_rate=drop_rate),
        )
        guess = layer.fc(layer.batch_norm(hidden, name="norm"), 2, act=activation.Softmax())
        return layer.classification_cost(guess, label)


def machine_of(outputs):
    return api.GradientMachine.createFromConfigProto(layer.parse_network(outputs))


def buffers(machine, kind=api.PARAMETER_VALUE):
    return {p.getName(): p.getBuf(kind).copyToNumpyArray() for p in machine.getParameters()}


def parameter(machine, name):
    return next(one for one in machine.getParameters() if one.getName() == name)


def assert_same(found, expected):
    for name in found:
        np.testing.assert_allclose(found[name], expected[name].ravel(), atol=1e-6, err_msg=name)


def run_back(machine, batch, callback=None):
    outputs = api.Arguments.createArguments(0)
    machine.forwardBackward(DataProviderConverter(TYPES)(batch), outputs, api.PASS_TRAIN, callback)
    return outputs


@pytest.mark.filterwarnings("ignore:.*visits all rows")
@pytest.mark.parametrize(
    "method",
    [
        optimizer.Adam(learning_rate=0.1, model_average=optimizer.ModelAverage(0.5)),
        optimizer.Momentum(0.9, learning_rate_schedule=lambda batch: 0.1 / (batch + 1)),
        optimizer.Optimizer(0.1, 0.1, 0.5, regularization=optimizer.L2Regularization(0.1)),
    ],
)
def test_a_loop_by_hand_equals_the_trainer(method, tmp_path):
    cost = classifier()
    parameters, events = paddle.parameters.create(cost), []
    trainer = paddle.trainer.SGD(cost, parameters, method)
    trainer.train(lambda: BATCHES, 2, events.append)
    with open(tmp_path / "saved", "wb") as file:
        trainer.save_parameter_to_tar(file)

    machine, updater = machine_of(cost), method.create_local_updater()
    assert isinstance(updater, api.ParameterUpdater)
    updater.init(machine)
    evaluator, costs = machine.makeEvaluator(), []
    for _ in range(2):
        updater.startPass()
        evaluator.start()
        for batch in BATCHES:
            assert updater.startBatch(len(batch)) == api.PASS_TRAIN
            costs.append(run_back(machine, batch, updater.update).sum() / len(batch))
            machine.eval(evaluator)
            updater.finishBatch(costs[-1])
        updater.finishPass()
    expected = [event.cost for event in events if isinstance(event, paddle.event.EndIteration)]
    np.testing.assert_allclose(costs, expected, rtol=1e-5)
    ((name, error),) = events[-1].metrics.items()
    assert (evaluator.getNames(), evaluator.getValue(name)) == ([name], error)
    assert str(evaluator) == f"{name}={error:g} "
    updater.apply()
    assert_same(buffers(machine), paddle.parameters.Parameters.load(tmp_path / "saved"))
    updater.restore()
    assert_same(buffers(machine), parameters)


def test_gradients_add_up_until_an_update_which_touches_only_its_parameter():
    machine = machine_of(classifier())
    run_back(machine, BATCHES[0])
    once, before = buffers(machine, api.PARAMETER_GRADIENT), buffers(machine)
    machine.forward(DataProviderConverter(TYPES)(BATCHES[0]), api.Arguments(), api.PASS_GC)
    seen = []
    machine.backward(seen.append)
    assert sorted(seen, key=api.Parameter.getID) == machine.getNonStaticParameters()
    assert seen[-1].getName() == "table"
    twice = {name: 2 * gradient for name, gradient in once.items()}
    assert_same(buffers(machine, api.PARAMETER_GRADIENT), twice)

    updater = optimizer.Optimizer(0.5).create_local_updater()
    updater.init(machine)
    updater.startBatch(6)
    updater.update(parameter(machine, "table"))
    assert np.abs(once["table"]).max() > 0.01
    assert_same(buffers(machine), {**before, "table": before["table"] - once["table"]})
    assert_same(buffers(machine, api.PARAMETER_GRADIENT), {**twice, "table": np.zeros(24)})


def test_arrays_in_place_stay_live_in_both_directions():
    x = layer.data("x", data_type.dense_vector(2))
    machine = machine_of(layer.sum_cost(layer.fc(x, 1, act=activation.Linear(), bias_attr=False)))
    (weights,) = machine.getParameters()
    values, gradient, _ = (buffer.toNumpyArrayInplace() for buffer in weights.getBufs())
    batch = DataProviderConverter([x.data_type])([([1, 10],)])
    for numbers in ([1, 2], [3, 4]):
        values[:] = numbers
        assert machine.forwardTest(batch)[0]["value"] == numbers[0] + 10 * numbers[1]
    machine.forwardBackward(batch, api.Arguments(), api.PASS_TRAIN)
    assert gradient.tolist() == [1, 10]
    gradient[1] = 2
    updater = optimizer.Optimizer(1.0).create_local_updater()
    updater.init(machine)
    updater.startBatch(1)
    updater.update(weights)
    assert (values.tolist(), gradient.tolist()) == ([2, 2], [0, 0])
    weights.getBuf(api.PARAMETER_VALUE)[0] = 7
    assert machine.forwardTest(batch)[0]["value"] == 27


def test_each_pass_draws_new_masks_which_hidden_outputs_share():
    machine = machine_of(classifier(drop_rate=0.5))
    inputs, masks = DataProviderConverter(TYPES)(BATCHES[0] * 4), set()
    for _ in range(3):
        machine.forward(inputs, api.Arguments(), api.PASS_TRAIN)
        hidden = machine.getLayerOutput("hidden").getSlotValue(0).copyToNumpyMat()
        masks.add((hidden == 0).tobytes())
        normed = machine.getLayerOutputs(["norm"])["norm"]["value"]
        expected = (hidden - hidden.mean(0)) / np.sqrt(hidden.var(0) + 1e-5)
        np.testing.assert_allclose(normed, expected.clip(0), atol=1e-4)
    assert len(masks) == 3


def test_a_bad_batch_changes_nothing():
    x = layer.data("x", data_type.dense_vector(2))
    machine = machine_of(layer.sum_cost(layer.batch_norm(layer.fc(x, 2))))
    before = buffers(machine)
    with pytest.raises(paddle.NumericError, match="not finite"):
        machine.forwardBackward(
            DataProviderConverter([x.data_type])([([1, 2],), ([np.nan, 0],)]), api.Arguments(), 0
        )
    assert_same(buffers(machine), before)
    assert not any(one.any() for one in buffers(machine, api.PARAMETER_GRADIENT).values())


def test_parameters_are_saved_loaded_and_drawn_again(tmp_path):
    machine, other = machine_of(classifier()), machine_of(classifier())
    machine.randParameters()
    machine.randParameters()
    values = buffers(machine)
    assert not np.array_equal(values["table"], buffers(other)["table"])
    for one in machine.getParameters():
        assert one.save(tmp_path / one.getName())
    np.testing.assert_array_equal(loadParameterFile(tmp_path / "table"), values["table"])
    other.loadParameters(tmp_path)
    assert_same(buffers(other), values)
    assert parameter(other, "table").getConfig().toProto().dims == [6, 4]
    with pytest.raises(paddle.FormatError, match="holds 20 values, but parameter 'table' has 24"):
        parameter(other, "table").load(tmp_path / "_hidden.w0")
    (tmp_path / "table").write_bytes((tmp_path / "table").read_bytes()[:-1])
    with pytest.raises(paddle.FormatError, match="cut short"):
        loadParameterFile(tmp_path / "table")


def test_slots_made_by_hand_equal_converted_samples():
    kinds = [data_type.sparse_float_vector_sub_sequence(5), data_type.dense_vector(4)]
    rows, picture = (layer.data(f"input{i}", kind) for i, kind in enumerate(kinds))
    parts = layer.pooling(layer.fc(rows, 3), agg_level=layer.AggregateLevel.TO_SEQUENCE)
    machine = machine_of(
        [parts, layer.img_conv(picture, 1, 1, num_channels=1), layer.max_id(parts)]
    )
    pixels = np.arange(8, dtype="f").reshape(2, 1, 4)
    samples = [([[[(0, 1.0)], []], [[(4, 2.0), (1, 3.0)]]], pixels[0]), ([[[(2, 4.0)]]], pixels[1])]

    by_hand, sparse = api.Arguments.createArguments(2), api.Matrix.createSparse(4, 5, 4, False)
    sparse.sparseCopyFrom([0, 1, 1, 3, 4], [0, 4, 1, 2], [1, 2, 3, 4])
    by_hand.setSlotValue(0, sparse)
    by_hand.setSlotSequenceStartPositions(0, api.IVector.create([0, 3, 4]))
    by_hand.setSlotSubSequenceStartPositions(0, api.IVector.create([0, 2, 3, 4]))
    by_hand.setSlotValue(1, api.Matrix.createDense(range(8), 2, 4))
    by_hand.setSlotFrameHeight(1, 1)
    by_hand.setSlotFrameWidth(1, 4)
    expected = machine.forwardTest(DataProviderConverter(kinds)(iter(samples)))
    np.testing.assert_equal(machine.forwardTest(by_hand), expected)

    outputs = api.Arguments.createArguments(9)
    machine.forward(by_hand, outputs, api.PASS_TEST)
    assert outputs.getSlotNum() == 3
    assert outputs.getSlotSequenceStartPositions(0).getData() == [0, 2, 3]
    assert (outputs.getSlotFrameHeight(1), outputs.getSlotFrameWidth(1)) == (1, 4)
    assert outputs.getSlotIds(2).getData() == expected[0]["value"].argmax(1).tolist()
    assert outputs.getSlotIn(2).getData() == expected[0]["value"].max(1).tolist()
    assert outputs.getSlotValue(2) is None


def test_an_empty_inner_sequence_stays_with_its_sample():
    kind = data_type.dense_vector_sub_sequence(1)
    parts = layer.pooling(layer.data("x", kind), agg_level=layer.AggregateLevel.TO_SEQUENCE)
    outputs = api.Arguments()
    batch = DataProviderConverter([kind])([([[[1]], []],), ([[[2]]],)])
    machine_of(parts).forward(batch, outputs, api.PASS_TEST)
    assert outputs.getSlotSequenceStartPositions(0).getData() == [0, 2, 3]


def test_matrices_and_vectors_copy_or_share_as_asked():
    array = np.arange(6, dtype="f").reshape(2, 3)
    copied, shared = (api.Matrix.createDenseFromNumpy(array, copy) for copy in (True, False))
    shared.set(1, 2, 9)
    assert (array[1, 2], copied.get(1, 2)) == (9, 5)
    copied.toNumpyMatInplace()[0] = 7
    assert copied.getData() == [7, 7, 7, 3, 4, 5]

    sparse = api.Matrix.createSparse(2, 3, 3)
    sparse.sparseCopyFrom([0, 3, 3], [2, 0, 2])
    assert sparse.copyToNumpyMat().tolist() == [[1, 0, 2], [0, 0, 0]]
    assert (sparse.get(0, 2), sparse.getSparseRowCols(0)) == (2, [2, 0, 2])

    ids = np.array([1, 2], np.int32)
    vector = api.IVector.createVectorFromNumpy(ids, copy=False)
    vector[0] = 5
    assert ids.tolist() == list(vector) == [5, 2]
    vector[1] = 2**40
    assert vector.getData() == [5, 2**40]
    reals = api.Vector.createZero(3)
    reals.copyFromNumpyArray(np.ones(2))
    assert reals.getData() == [1, 1]


def language_model():
    topic = layer.data("topic", data_type.dense_vector_sequence(2))
    word = layer.data("word", data_type.integer_value_sequence(3))
    strong = {"param_attr": paddle.attr.Param(initial_std=1.0)}
    states = layer.lstmemory(layer.fc([topic, layer.embedding(word, 4, **strong)], 16), **strong)
    chances = layer.fc(
        states, 3, act=activation.Softmax(), param_attr=paddle.attr.Param(initial_std=3)
    )
    return machine_of([layer.max_id(chances), chances]), [topic.data_type, word.data_type]


def test_a_wide_beam_finds_the_best_of_all_sequences():
    machine, kinds = language_model()
    scores = {}
    for length in range(1, 5):
        for ids in itertools.product(range(3), repeat=length):
            if 1 not in ids[:-1] and (ids[-1] == 1 or length == 4):
                sample = ([[1, -1]] * length, [2, *ids[:-1]])
                chances = machine.forwardTest(DataProviderConverter(kinds)([sample]))[1]["value"]
                scores[ids] = np.log(chances[range(length), ids]).sum()
    best = sorted(scores, key=scores.get, reverse=True)[:8]

    generator = machine.asSequenceGenerator(["a", "<e>", "c"], 2, 1, 4, 8)
    topic = DataProviderConverter([data_type.dense_vector(2)])([([1, -1],)])
    results = generator.generateSequence(topic)
    assert [results.getSequence(i) for i in range(results.getSize())] == best
    assert [results.getScore(i) for i in range(8)] == pytest.approx(
        [scores[ids] for ids in best], 1e-4
    )
    assert results.getSentence(0, True).split() == [["a", "<e>", "c"][i] for i in best[0]]
    generator.setBeamSize(1)
    assert generator.generateSequence(topic).getSize() == 1


def with_starts(starts):
    arguments = DataProviderConverter(TYPES)(BATCHES[1])
    arguments.setSlotSequenceStartPositions(0, api.IVector.create(starts))
    return arguments


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.forwardTest(api.Arguments.createArguments(1)), ValueError, "words, label"),
        (lambda m: m.forwardTest(api.Arguments.createArguments(2)), ValueError, "no samples"),
        (lambda m: m.forwardTest(BATCHES[0]), TypeError, "needs Arguments"),
        (lambda m: m.forwardTest(with_starts([0, 2])), ValueError, "'words'.*end at 3"),
        (lambda m: m.forwardTest(with_starts([0, 3])), ValueError, "'words' has 1, 'label' has 2"),
        (lambda m: m.backward(), paddle.Error, "needs a forward pass"),
        (lambda m: (run_back(m, BATCHES[0]), m.backward()), paddle.Error, "only once"),
        (lambda m: m.getLayerOutputs("hiden"), ValueError, "no layer 'hiden'.*hidden"),
        (lambda m: m.getParameter(99), api.RangeError, "no parameter 99"),
        (lambda m: m.getParameter(0).getBuf(0).copyFromNumpyArray([1]), api.RangeError, "24"),
        (lambda m: m.eval(machine_of(classifier()).makeEvaluator()), ValueError, "this machine"),
        (lambda m: m.asSequenceGenerator(), ValueError, "maxid_layer"),
        (lambda m: optimizer.Adam().create_local_updater().startBatch(1), paddle.Error, "init"),
        (lambda m: optimizer.Adam(clip_norm=1).create_local_updater(), ValueError, "clip_norm"),
        (lambda m: api.initPaddle("--use_gpus=0"), ValueError, "use_gpu"),
        (lambda m: api.Matrix.createZero(2, 2).get(2, 0), api.RangeError, "no row 2"),
        (lambda m: api.Matrix.createDense([1] * 5, 2, 2), api.RangeError, "5 numbers"),
        (lambda m: api.Matrix.createDenseFromNumpy(np.ones(2)), TypeError, "2 dimension"),
        (lambda m: api.Matrix.createDenseFromNumpy([[1]], False), api.UnsupportError, "copy"),
        (lambda m: api.Matrix.createSparse(1, 2, 1).sparseCopyFrom([0, 1], [2]), IndexError, "2"),
        (lambda m: api.IVector.create([0.5]), ValueError, "0.5, but needs integers"),
        (lambda m: DataProviderConverter(dict(enumerate(TYPES))), TypeError, "list of types"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(machine_of(classifier()))


STREAM_CONFIG = """\
from paddle.trainer_config_helpers import *
define_py_data_sources2(["all"], ["all"], module="stream_provider", obj="pieces")
settings(batch_size=1, learning_rate=get_config_arg("rate", float, 0))
states = lstmemory(fc_layer(data_layer("x", 1), size=8), name="states")
outputs(sum_cost(states))
"""
STREAM_PROVIDER = """\
from paddle.trainer.PyDataProvider2 import *
@provider(input_types=[dense_vector_sequence(1)], should_shuffle=False)
def pieces(settings, name):
    yield from [[[1.0], [2.0]], [[3.0]], [[4.0], [5.0]]]
"""


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "stream.conf").write_text(STREAM_CONFIG)
    (tmp_path / "stream_provider.py").write_text(STREAM_PROVIDER)
    return "stream.conf"


def test_a_trainer_reads_the_configs_data_and_carries_state(stream, capsys):
    api.initPaddle("--config", stream, "-prev_batch_state", "--save_dir=saved")
    trainer = api.Trainer.createByCommandLine()
    trainer.startTrain()
    passes = []
    for _ in range(2):
        trainer.startTrainPass()
        passes.append([])
        while trainer.trainOneBatch(1):
            passes[-1] += trainer.getLayerOutput("states").getSlotValue(0).getData()
        trainer.finishTrainPass()
    trainer.finishTrain()

    machine = api.GradientMachine.loadFromConfigFile(stream, "saved/pass-00001")
    whole = DataProviderConverter([data_type.dense_vector_sequence(1)])([([1, 2, 3, 4, 5],)])
    cost = machine.forwardTest(whole)[0]["value"].sum()
    expected = machine.getLayerOutputs("states")["states"]["value"].ravel()
    np.testing.assert_allclose(passes, [expected] * 2, atol=1e-6)
    tests = re.findall(r"Test samples=3 cost=(\S+)", capsys.readouterr().err)
    assert list(map(float, tests)) == pytest.approx([cost / 3] * 2, rel=1e-4)


def test_a_trainer_and_an_updater_of_one_config_agree(stream):
    api.initPaddle("--config_args=rate=0.5")
    config = api.TrainerConfig.createFromTrainerConfigFile(stream)
    machine, other = (
        api.GradientMachine.createByModelConfig(config.getModelConfig()) for _ in "ab"
    )
    live = machine.getParameter(0).getBuf(api.PARAMETER_VALUE).toNumpyArrayInplace()
    before = live.copy()
    trainer = api.Trainer.create(config, machine)
    trainer.startTrainPass()
    assert trainer.trainOneBatch(2)

    updater = api.ParameterUpdater.createLocalUpdater(config.getOptimizationConfig())
    updater.init(other)
    batch = DataProviderConverter([data_type.dense_vector_sequence(1)])([([1, 2],), ([3],)])
    costs = api.Arguments()
    other.forwardBackward(batch, costs, updater.startBatch(2), updater.update)
    assert trainer.getForwardOutput()[0]["value"].sum() == pytest.approx(costs.sum())
    assert_same(buffers(machine), buffers(other))
    assert not np.array_equal(live, before)
    assert [trainer.forwardOneBatch(2), trainer.forwardOneBatch(2)] == [True, False]
    with pytest.raises(paddle.ModelError, match="other inputs, outputs or parameters"):
        api.Trainer.create(config, machine_of(classifier()))


def test_the_command_carries_state_in_training_and_in_the_test_job(stream, capsys):
    def costs(*flags):
        assert not cli.main(["train", f"--config={stream}", "--num_passes=2", *flags])
        found = re.findall(r"Pass=\d .*AvgCost=(\S+)", capsys.readouterr().err)
        return list(map(float, found))

    apart = costs()
    machine = api.GradientMachine.loadFromConfigFile(stream, "output/model/pass-00001")
    whole = DataProviderConverter([data_type.dense_vector_sequence(1)])([([1, 2, 3, 4, 5],)])
    joined = pytest.approx([machine.forwardTest(whole)[0]["value"].sum() / 3] * 2, rel=1e-4)
    assert apart != joined
    assert costs("--prev_batch_state") == joined
    assert costs("--prev_batch_state", "--job=test", "--test_pass=0") == joined


def test_a_matrix_may_be_given_fewer_numbers_than_it_holds():
    assert api.Matrix.createDense([1, 2, 3, 4], 2, 3).getData() == [1, 2, 3, 4, 0, 0]


def test_a_trainers_description_gives_each_parameters_settings():
    x = layer.data("x", paddle.data_type.dense_vector(2))
    own = paddle.attr.Param("own", l2_rate=0.25, momentum=0.5, learning_rate=2)
    cost = layer.sum_cost(layer.fc(x, 1, param_attr=own, bias_attr=paddle.attr.Param("plain")))
    rule = optimizer.Momentum(
        0.75, regularization=optimizer.L2Regularization(0.5), gradient_clipping_threshold=3
    )
    trainer = paddle.trainer.SGD(cost, paddle.parameters.create(cost), rule)
    assert [
        (p.name, p.decay_rate, p.momentum, p.gradient_clipping_threshold, p.learning_rate)
        for p in trainer.get_topology_proto().parameters
    ] == [("own", 0.25, 0.5, 3, 2), ("plain", 0.5, 0.75, 3, 1)]
