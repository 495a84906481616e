"""What a run changes, what it refuses, and where Sampan avoids the original's faults."""

import contextlib
import tracemalloc

import numpy as np
import paddle.fluid as fluid
import pytest
from paddle.fluid import layers

import sampan
from fluid.kit import bowl, sparse_table, two_layers
from fluid.recorded import fresh_programs
from sampan import _core


def state():
    return {name: value.array().tolist() for name, value in fluid.global_scope().values.items()}


@pytest.mark.parametrize("optimizer", ["SGD", "Adagrad", "Adam"])
def test_a_run_that_fails_writes_nothing(t, optimizer):
    rows = layers.embedding(t.ids("word", 9), [9, 2], is_sparse=True)
    p = layers.fc(layers.batch_norm(rows + t.reals("x", [2])), 2, act="softmax")
    label = t.ids("label", 2)
    layers.auc(p, label)
    rate = layers.exponential_decay(0.1, 1, 0.5) * layers.data("boost", [1], False)
    getattr(fluid.optimizer, optimizer)(rate).minimize(layers.mean(layers.cross_entropy(p, label)))
    fluid.optimizer.ModelAverage(0.5, 1, 2)
    t.start()
    good = t.feed(0) | {"boost": np.ones(1)}
    t.exe.run(feed=good)
    before = state()
    for change, error, complaint in [
        ({"x": np.full((3, 2), np.nan)}, sampan.Error, "finite|NaN|nan"),
        ({"boost": np.array([np.inf])}, sampan.NumericError, "the update of '.*' is not finite"),
        ({"word": np.full((3, 1), 9)}, sampan.DataError, "9"),
        ({"label": np.full((3, 1), 2)}, sampan.DataError, "2"),
        ({"label": np.zeros((2, 1), "int64")}, sampan.ModelError, "equally many"),
        ({"label": np.full((3, 1), 0.5)}, sampan.DataError, "cannot hold 0.5"),
        ({"x": [["a", "b"]] * 3}, sampan.DataError, "must hold numbers"),
        ({"x": np.zeros((3, 5))}, sampan.ModelError, r"test_runs\.py:\d+"),
    ]:
        with pytest.raises(error, match=complaint):
            t.exe.run(feed=good | change)
        assert state() == before
    t.exe.run(feed=good)
    assert all(x != before[name] for name, x in state().items() if name.endswith((".w_0", "@")))


def test_a_program_is_compiled_once_until_it_changes(t, monkeypatch):
    cost = two_layers(t)
    fluid.optimizer.Adam().minimize(cost)
    t.start()
    made, network = [], _core.Network
    monkeypatch.setattr(_core, "Network", lambda text: made.append(text) or network(text))
    for batch in range(4):
        t.exe.run(feed=t.feed(batch), fetch_list=[cost])
    assert len(made) == 2  # the gradients, and the update
    first, second = t.exe.run(feed=t.feed(0), fetch_list=[cost, cost * 2])
    assert second == 2 * first


def test_a_dynamic_rnn_is_a_scan(t, monkeypatch):
    x, rnn = t.rows("x", 2, lod=1, lengths="empty"), layers.DynamicRNN()
    first = t.reals("first", [2])
    with rnn.block():
        step, total = rnn.step_input(x), rnn.memory(first)
        rnn.update_memory(total, total + step)
        rnn.output(total + step)
    t.start()
    calls, call = [], _core.call_function
    monkeypatch.setattr(_core, "call_function", lambda *x: calls.append(1) or call(*x))
    steps, firsts, totals = t.exe.run(feed=t.feed(2), fetch_list=[x, first, rnn()])
    assert len(calls) == 1
    # Each sample has its own first state, even without need_reorder.
    expected = [
        y.cumsum(0) + start for y, start in zip(np.split(steps, [1, 4, 4]), firsts, strict=True)
    ]
    np.testing.assert_allclose(totals, np.concatenate(expected), 1e-5)


@pytest.mark.parametrize("optimizer", ["SGD", "Adagrad", "Adam", "Adadelta", "RMSProp"])
def test_is_sparse_changes_no_result(t, optimizer):
    tables = []
    for is_sparse in (False, True):
        with fresh_programs():
            getattr(fluid.optimizer, optimizer)(0.1).minimize(sparse_table(t, is_sparse))
            t.notes.clear()
            t.start()
            for batch in range(3):
                t.exe.run(feed=t.feed(batch))
            tables.append(t.value("embedding_0.w_0"))
    np.testing.assert_allclose(*tables, 1e-6)


def test_rows_that_are_updated_in_place_do_not_change_copies(t):
    fluid.optimizer.SGD(0.1).minimize(sparse_table(t))
    t.start()
    (fetched,) = t.exe.run(feed=t.feed(0), fetch_list=["embedding_0.w_0"], return_numpy=False)
    table = fluid.default_main_program().global_block().var("embedding_0.w_0")
    with fluid.program_guard(copying := fluid.Program()):
        copy = layers.create_tensor("float32", "copy", persistable=True)
        layers.assign(copying.global_block().add(table), copy)
    t.exe.run(copying)
    before = t.value("embedding_0.w_0")
    t.exe.run(feed=t.feed(1))
    assert (t.value("embedding_0.w_0") != before).any()
    assert (np.array(fetched) == before).all()
    assert (t.value("copy") == before).all()


def test_an_ignored_row_has_no_gradient(t):
    logits = layers.create_parameter([2, 3], "float32", "logits")
    label = layers.data("label", [1], dtype="int64")
    fluid.optimizer.SGD(1).minimize(
        layers.mean(layers.softmax_with_cross_entropy(logits, label, ignore_index=1))
    )
    t.start()
    (gradient,) = t.exe.run(feed={"label": [[1], [2]]}, fetch_list=["logits@GRAD"])
    assert gradient.astype(bool).tolist() == [[False] * 3, [True] * 3]


def test_the_cosine_of_a_row_of_zeros_is_zero(t):
    x = layers.fc(layers.data("x", [2]), 2, bias_attr=False)
    cosines = layers.cos_sim(x, layers.ones([1, 2], "float32"))
    fluid.optimizer.SGD(1).minimize(layers.mean(cosines))
    t.start()
    t.set("fc_0.w_0", np.eye(2))
    (found,) = t.exe.run(feed={"x": [[0, 0], [3, 3]]}, fetch_list=[cosines])
    np.testing.assert_allclose(found, [[0], [1]], 1e-6)


def test_feeds_of_any_layout_and_size(t):
    x, ids = layers.data("x", [3]), layers.data("ids", [2], dtype="int64")
    doubled, flat = x * 2, layers.reshape(ids, [-1, 1])
    numbers = np.arange(12).reshape(3, 4).T
    for rows in (numbers, numbers[::-2], numbers.astype(">f4"), numbers[:0], numbers.tolist()):
        given = np.array(rows).astype("int64").reshape(-1, 3)
        feed = {"x": rows, "ids": (given + 2**40)[:, ::2]}
        found = t.exe.run(feed=feed, fetch_list=[doubled, flat])
        assert found[0].tolist() == (given * 2).tolist()
        assert found[1].ravel().tolist() == feed["ids"].ravel().tolist()
    with pytest.raises(sampan.DataError, match="exact up to"):
        t.exe.run(feed={"ids": [[2**40, 1]]}, fetch_list=[ids + 1])


def test_a_counter_is_exact_beyond_float32(t):
    rate = layers.piecewise_decay([1], [1.0, 2.0])
    t.exe.run(fluid.default_startup_program())
    counter = fluid.global_scope().find_var("@LR_DECAY_COUNTER@").get_tensor()
    counter.set(np.array([2**40]), t.place)
    assert t.exe.run(fetch_list=[rate])[0] == 2
    assert np.array(counter) == 2**40 + 1


def test_a_counter_is_divided_exactly(t):
    step, zero = (layers.fill_constant([1], "int64", n) for n in (-(2**40) - 4, 0))
    found = t.exe.run(
        fetch_list=[step % 3, step // 3, step / 3, layers.elementwise_min(step, zero)]
    )
    assert [x.item() for x in found] == [-2, -(2**40 // 3) - 1, -(2**40 // 3) - 1, -(2**40) - 4]
    with pytest.raises(sampan.ModelError, match="divide by zero"):
        t.exe.run(fetch_list=[step % zero])


def test_two_piecewise_rates_stay_apart(t):
    rates = [layers.piecewise_decay([1], [first, 0.0]) for first in (1.0, 2.0)]
    t.start()
    assert t.exe.run(fetch_list=rates) == [1, 2]


def test_a_window_that_does_not_fit_is_refused(t):
    x = t.reals("x", [1, 3, 3])
    with pytest.raises(sampan.ModelError, match=r"window of 5 does not fit the images of 'x'"):
        layers.pool2d(x, 5, pool_stride=2)
    with pytest.raises(sampan.ModelError, match="window of 4 does not fit"):
        layers.conv2d(x, 1, 4)


def test_each_convolution_of_a_group_may_have_its_own_activation(t):
    fluid.nets.img_conv_group(t.reals("x", [1, 2, 2]), [1, 1], 2, conv_act=["relu", "tanh"])
    kinds = [op.type for op in fluid.default_main_program().global_block().ops]
    assert [kind for kind in kinds if kind in ("relu", "tanh")] == ["relu", "tanh"]


@pytest.mark.parametrize("field", ["", "1.5", "one", "9" * 30])
def test_a_text_that_is_no_id_is_refused(field):
    feeder = fluid.DataFeeder([layers.data("label", [1], dtype="int64")])
    with pytest.raises(sampan.DataError, match="'label' must hold numbers"):
        feeder.feed([(field,)])


def test_dropout_draws_afresh_and_a_seed_repeats_it(t):
    def masks(seed):
        with fresh_programs():
            fluid.default_main_program().random_seed = seed
            y = layers.dropout(layers.data("x", [64]), 0.5)
            return [
                t.exe.run(feed={"x": np.ones((1, 64))}, fetch_list=[y])[0].tolist() for _ in "ab"
            ]

    assert masks(1)[0] != masks(1)[1]
    assert masks(1) == masks(1) != masks(2)
    assert masks(0) != masks(0)


def test_a_reader_s_error_reaches_the_run_and_a_new_pass_can_begin(t):
    reader = fluid.io.PyReader([x := layers.data("x", [1])], 2, iterable=False)
    with pytest.raises(sampan.ModelError, match="start"):
        t.exe.run(fetch_list=[x])

    def batches():
        yield [np.ones((1, 1))]
        raise KeyError("the second batch")

    reader.decorate_batch_generator(batches)
    for _ in range(2):
        reader.start()
        assert t.exe.run(fetch_list=[x])[0] == 1
        with pytest.raises(KeyError, match="the second batch"):
            t.exe.run(fetch_list=[x])
        reader.reset()


def test_places_share_sequences_unevenly(t, monkeypatch):
    monkeypatch.setenv("CPU_NUM", "3")
    y = layers.sequence_softmax(t.rows("x", 1, lod=1))
    t.start()
    runner = fluid.ParallelExecutor(False)
    for batch in range(3):
        (alone,) = t.exe.run(feed=t.feed(batch), fetch_list=[y], return_numpy=False)
        (shared,) = runner.run([y.name], t.feed(batch), return_numpy=False)
        assert shared.lod() == alone.lod()
        np.testing.assert_allclose(shared, alone, 1e-6)


def test_what_a_run_lacks_is_named(t):
    cost = two_layers(t)
    with pytest.raises(sampan.ModelError, match=r"'fc_0\.._0'.*startup program"):
        t.exe.run(feed=t.feed(0), fetch_list=[cost])
    t.start()
    with pytest.raises(KeyError, match="needs 'x'"):
        t.exe.run(feed={"y": np.ones((1, 4))}, fetch_list=[cost])
    with pytest.raises(sampan.ModelError, match="no variable 'nothing'"):
        t.exe.run(feed=t.feed(0), fetch_list=["nothing"])
    pooled = layers.sequence_pool(t.reals("steps", [1], lod=1), "sum")
    with pytest.raises(sampan.ModelError, match="needs sequences"):
        t.exe.run(feed={"steps": np.ones((2, 1))}, fetch_list=[pooled])


@pytest.mark.parametrize(
    "name",
    [
        "layers.StaticRNN",
        "layers.nn.gather",
        "dygraph",
        "optimizer.Lamb",
        "io.DataLoader",
        "core.ops",
    ],
)
def test_a_name_that_is_not_covered_is_named(name):
    *path, last = name.split(".")
    module = fluid
    for part in path:
        module = getattr(module, part)
    assert not hasattr(module, last)
    with pytest.raises(NotImplementedError, match=rf"does not have paddle\.fluid\S*\.{last}\."):
        getattr(module, last)


def looped(x):
    counter, limit = layers.zeros([1], "int64"), layers.ones([1], "int64")
    with layers.While(going := counter < limit).block():
        layers.assign(x * 2, x)
        layers.less_than(layers.increment(counter), limit, cond=going)
    return x


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda x: layers.concat([layers.im2sequence(x)] * 2), "'concat'.*rows of sequences"),
        (lambda x: layers.conv2d(x, 1, 1, padding="SAME"), "'conv2d'.*'SAME'"),
        (lambda x: layers.pool2d(x, 1, data_format="NHWC"), "'pool2d'.*'NHWC'"),
        (lambda x: layers.sequence_pad(x, layers.zeros([1], "float32")), "fixed maxlen"),
        (lambda x: fluid.optimizer.SGD(1).minimize(bowl(looped(layers.fc(x, 1)))), "through While"),
    ],
)
def test_a_use_that_is_not_covered_is_named(build, complaint):
    with pytest.raises(NotImplementedError, match=complaint):
        build(layers.data("x", [2, 2, 2]))


def test_a_run_that_is_not_covered_is_named(t):
    x = t.rows("x", 2, lod=1)
    fluid.optimizer.SGD(1).minimize(layers.mean(x))
    moved = layers.transpose(x, [1, 0])
    t.start()
    for fetch, complaint in [(moved, "'transpose2'.*rows"), (f"{x.name}@GRAD", "the parameters")]:
        with pytest.raises(NotImplementedError, match=complaint):
            t.exe.run(feed=t.feed(0), fetch_list=[fetch])


@pytest.mark.parametrize(
    "build",
    [
        lambda x: layers.dynamic_lstm(x, 8)[1],
        lambda x: layers.reduce_sum(layers.reshape(x, [-1, 2, 4]), keep_dim=True) * 0.1,
    ],
    ids=["cell", "sum"],
)
def test_gradients_that_differ_from_the_original_s_are_derivatives(t, build):
    cost = bowl(build(t.rows("x", 8, lod=1)))
    fluid.backward.append_backward(cost)
    t.start()
    gradient, bias = t.exe.run(feed=t.feed(0), fetch_list=["fc_0.b_0@GRAD", "fc_0.b_0"])
    costs = []
    for step in (*np.eye(8) / 100, *-np.eye(8) / 100):
        t.set("fc_0.b_0", bias + step)
        costs.append(t.exe.run(feed=t.feed(0), fetch_list=[cost])[0].item())
    np.testing.assert_allclose(gradient, 50 * np.subtract(costs[:8], costs[8:]), 0.01, 1e-3)


def test_a_gpu_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setenv("_SAMPAN_GPU_MODULE", "absent.so")
    assert not fluid.is_compiled_with_cuda()
    with pytest.raises(ValueError, match=r"CUDAPlace\(0\) cannot be used.*sampan run --cpu"):
        fluid.Executor(fluid.CUDAPlace(0))


def test_inference_sees_each_change_of_a_parameter(t):
    x = layers.data("x", [2])
    y = layers.fc(x, 1, param_attr="w", bias_attr=False)
    program = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.SGD(1).minimize(layers.mean(y))
    t.start()
    feed, weights = {"x": np.ones((1, 2), "float32")}, fluid.global_scope().find_var("w")
    for number in (1, 1, 3):
        weights.get_tensor().set(np.full((2, 1), number, "float32"))
        assert [t.exe.run(program, feed, [y])[0].item() for _ in range(2)] == [2 * number] * 2
    t.exe.run(feed=feed)
    assert t.exe.run(program, feed, [y])[0].item() == 4


def test_an_integer_result_that_would_be_rounded_is_refused(t):
    x = layers.data("x", [1], dtype="int64")
    square = x * x
    (exact,) = t.exe.run(feed={"x": np.array([[3], [4095]])}, fetch_list=[square])
    assert exact.tolist() == [[9], [4095**2]]
    with pytest.raises(sampan.NumericError, match="may have rounded"):
        t.exe.run(feed={"x": np.array([[3], [4097]])}, fetch_list=[square])


def test_a_persistable_feed_is_cut_into_shares_too(t, monkeypatch):
    monkeypatch.setenv("CPU_NUM", "2")
    x, y = layers.data("x", [1]), layers.data("y", [1])
    y.persistable, total = True, x + y
    rows = np.arange(4, dtype="float32")[:, None]
    (found,) = fluid.ParallelExecutor(False).run([total.name], {"x": rows, "y": 10 * rows})
    assert found.tolist() == (11 * rows).tolist()


def test_finding_the_parameters_of_a_deep_program_takes_little_memory():
    y = layers.data("x", [2])
    for _ in range(300):
        y = layers.fc(y, 2)
    loss = layers.mean(y)
    tracemalloc.start()
    found = fluid.backward.append_backward(loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 600
    assert peak < 2 << 20


@pytest.mark.parametrize("is_loop", [True, False])
def test_blocks_run_up_to_the_limit_of_nesting(is_loop):
    def count_inside(depth):
        one, count = layers.ones([1], "float32"), layers.zeros([1], "float32")
        with contextlib.ExitStack() as blocks:
            for _ in range(depth):
                going = layers.less_than(count, one)
                block = layers.While(going).block() if is_loop else layers.Switch().case(going)
                blocks.enter_context(block)
                blocks.callback(layers.less_than, count, one, cond=going)
            return layers.increment(count)

    count, program = count_inside(64), fluid.default_main_program().clone(for_test=True)
    assert fluid.Executor(fluid.CPUPlace()).run(program, fetch_list=[count])[0].tolist() == [1]
    with pytest.raises(sampan.ModelError, match="may be nested 64 deep"):
        count_inside(1000)
