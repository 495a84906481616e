"""Training through parameter servers in fixed mode."""

import concurrent.futures
import functools
import io
import logging
import os
import threading

import numpy as np
import pytest
import server_cases as cases
from cluster_processes import PATIENCE, free_ports, wait_until
from pytest import approx  # noqa: PT013
from server_jobs import Line, each_trainer, on, serving, together

import sampan
from sampan import data_type, event, layer
from sampan.cluster._pserver import server_group, shard_service

BATCHES = cases.joined_batches()[:2]


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("sampled/adagrad", {}),
        ("sparse/pruning", {"is_async": True}),
        ("sparse/clip_norm", {"is_async": True}),
        ("sparse/averaging", {"is_async": True}),
        ("sparse/by pass", {"is_async": True}),
        ("dense/function", {"is_async": True}),
    ],
)
def test_one_remote_trainer_equals_local_training(case, settings):
    expected = cases.run(case, BATCHES, is_local=True)
    with serving(dense=2, parameter_block_size=4):
        cases.assert_same(cases.run(case, BATCHES, False, **settings), expected)


def test_no_layer_fetches_more_of_a_table_than_a_batch_uses(monkeypatch):
    monkeypatch.setattr(cases, "WORDS", 20_000)
    monkeypatch.setattr(cases, "CLASSES", 20_000)
    batch = cases.samples(0, 3, 20_000)
    with serving(sparse=2):
        parameters, trainer = cases.build("sampled/adagrad", is_local=False)
        trainer.train(lambda: [batch], feeding=cases.FEEDING)
        before = trainer._strategy.group.traffic()[1]
        trainer.test(lambda: [batch], cases.FEEDING)
        assert trainer._strategy.group.traffic()[1] - before < 20_000
        counts = []
        traffic = trainer._strategy.group.traffic
        trainer.train(lambda: [batch], 1, lambda _: counts.append(traffic()[1]), cases.FEEDING)
        assert counts[2] - counts[1] < 20_000  # the forward and the backward pass
        assert parameters["noise"].shape == (20_000, 4)


def test_handlers_read_and_set_parameters_as_in_local_training():
    def run(made):
        parameters, trainer, vectors = made
        seen = {}

        def look_and_change(event):
            for name in ("table", "w"):
                parameters[name] = parameters[name] * 0.5 + 0.1
                seen[f"{name} {event.batch_id}"] = parameters[name]

        def handler(happened):
            if isinstance(happened, event.EndIteration) and happened.batch_id == 0:
                look_and_change(happened)
            if isinstance(happened, event.EndPass):
                seen["vectors"] = sampan.infer(vectors, parameters, [([3, 1, 3],)])

        trainer.train(lambda: [cases.samples(0, 2)] * 2, 2, handler, cases.FEEDING)
        archive = io.BytesIO()
        parameters.to_tar(archive)
        archive.seek(0)
        return seen | {"archived": sampan.parameters.Parameters.from_tar(archive)["table"]}

    def make(is_local, rate):
        with sampan.scope():
            cost = cases.text_model(sparse=True)
            parameters = sampan.parameters.create(cost)
            rule = sampan.optimizer.Momentum(learning_rate=rate)
            trainer = sampan.trainer.SGD(cost, parameters, rule, is_local=is_local)
        with sampan.scope():
            words = layer.data(name="words", type=data_type.integer_value_sequence(cases.WORDS))
            table = sampan.attr.Param(name="table")
            return parameters, trainer, layer.embedding(input=words, size=5, param_attr=table)

    expected = run(make(True, 0.2))
    with serving(trainers=2, sparse=2):
        made = each_trainer(2, lambda: make(False, 0.1))
        for found in together(*(functools.partial(run, one) for one in made)):
            cases.assert_same(found, expected)


def test_parameters_of_several_chunks_equal_local_training(monkeypatch):
    monkeypatch.setattr(cases, "WORDS", 110_000)
    for case in ("dense/momentum", "sparse/momentum"):
        expected = cases.run(case, BATCHES[:1], is_local=True)
        with serving(dense=2):
            cases.assert_same(cases.run(case, BATCHES[:1], False), expected)


def test_a_model_reads_a_remote_table_until_the_servers_stop(tmp_path, monkeypatch):
    def generator():
        def step(source, word):
            return layer.fc([source, word], cases.WORDS, act=sampan.activation.Softmax())

        source = layer.data(name="source", type=data_type.dense_vector(2))
        word = layer.GeneratedInput(size=cases.WORDS, embedding_name="table", embedding_size=5)
        inputs = [layer.StaticInput(input=source), word]
        return layer.beam_search(step, inputs, bos_id=0, eos_id=1, beam_size=3, max_length=4)

    monkeypatch.setenv("SAMPAN_SERVER_TIMEOUT", "0")
    search, sources = generator(), [([1, 2],), ([-3, 1],)]
    with serving(sparse=2):
        parameters = sampan.parameters.create(search)
        rule = sampan.optimizer.AdaGrad()
        trainer = sampan.trainer.SGD(cases.text_model(True), parameters, rule, is_local=False)
        trainer.train(lambda: BATCHES, feeding=cases.FEEDING)
        found = sampan.infer(search, parameters, sources, field="prob")
        parameters.save(tmp_path / "saved")
    saved = sampan.parameters.Parameters.load(tmp_path / "saved")
    np.testing.assert_array_equal(found, sampan.infer(search, saved, sources, field="prob"))
    with pytest.raises(ConnectionError, match="gave up on a parameter server"):
        sampan.infer(search, parameters, sources, field="prob")


def test_a_second_trainer_takes_over_the_tables_of_the_first():
    def run(is_local):
        with sampan.scope():
            cost = cases.text_model(sparse=True)
        parameters = sampan.parameters.create(cost)
        for rule in (sampan.optimizer.AdaGrad(), sampan.optimizer.Momentum(learning_rate=0.1)):
            trainer = sampan.trainer.SGD(cost, parameters, rule, is_local=is_local)
            trainer.train(lambda: BATCHES, feeding=cases.FEEDING)
        return cases.results(parameters, trainer)

    expected = run(True)
    with serving():
        cases.assert_same(run(False), expected)


def image_model(is_local):
    """A depthwise convolution with 512 filters of 1 x 3 x 3, and batch norm."""
    with sampan.scope():
        image = layer.data(name="image", type=data_type.dense_vector(512 * 9), height=3, width=3)
        shape = {"filter_size": 3, "num_filters": 512, "num_channels": 512, "groups": 512}
        filtered = layer.img_conv(input=image, name="depthwise", padding=1, **shape)
        normal = layer.batch_norm(input=filtered, name="norm")
        scores = layer.fc(input=normal, size=2, act=sampan.activation.Softmax())
        label = layer.data(name="label", type=data_type.integer_value(2))
        cost = layer.classification_cost(input=scores, label=label)
    parameters = sampan.parameters.create(cost)
    rule = sampan.optimizer.Momentum(0.9, learning_rate=1e-4)
    return parameters, sampan.trainer.SGD(cost, parameters, rule, is_local=is_local)


def train_on_images(made, *sizes):
    parameters, trainer = made
    random = np.random.default_rng(sizes)
    batches = [[(random.normal(size=512 * 9), i % 2) for i in range(size)] for size in sizes]
    trainer.train(lambda: batches)
    return {name: parameters[name] for name in parameters}


def test_a_depthwise_convolution_with_batch_norm_equals_local_training():
    expected = train_on_images(image_model(True), 2, 3)
    with serving():
        cases.assert_same(train_on_images(image_model(False), 2, 3), expected)


def test_moving_statistics_are_the_mean_of_the_trainers_by_their_samples():
    alone = [train_on_images(image_model(True), size) for size in (1, 3)]
    with serving(trainers=2, dense=2, parameter_block_size=100):
        first, second = each_trainer(2, lambda: image_model(False))
        found = together(lambda: train_on_images(first, 1), lambda: train_on_images(second, 3))
    for name in ("_norm.w1", "_norm.w2"):
        for own in found:
            np.testing.assert_allclose(own[name], (alone[0][name] + 3 * alone[1][name]) / 4, 1e-5)


@pytest.mark.parametrize("dense", [1, 2])
def test_all_trainers_refuse_a_bad_batch_together_and_can_go_on(dense):
    with serving(trainers=3, dense=dense):
        a, b, c = lines = each_trainer(3, Line)
        for bad, kind, words in [
            ((np.nan, 1), sampan.NumericError, "data layer 'x'"),
            (("one", 1), sampan.DataError, "'x'"),
            ((1e30, 1e8), sampan.NumericError, "would overflow"),  # which only a server sees
        ]:
            for error in together(lambda: a.train((1, 1)), lambda bad=bad: b.train(bad), c.train):
                assert isinstance(error, kind)
                assert words in str(error)
            assert [line.w for line in lines] == [0, 0, 0]
        found = together(lambda: a.train((1, 1)), lambda: b.train((1, 2)), lambda: c.train((1, 3)))
        assert found == approx([1.2] * 3)


def test_a_step_that_one_shard_refuses_changes_no_other():
    with serving(dense=2, parameter_block_size=1):
        x = layer.data(name="x", type=data_type.dense_vector(2))
        w = sampan.attr.Param(name="w", initial_std=0)
        linear = sampan.activation.Linear()
        cost = layer.sum_cost(layer.fc(input=x, size=1, act=linear, bias_attr=False, param_attr=w))
        parameters = sampan.parameters.create(cost)
        rule = sampan.optimizer.Momentum(learning_rate=1)
        trainer = sampan.trainer.SGD(cost, parameters, rule, is_local=False)
        with pytest.raises(sampan.NumericError, match=r"pass 0, batch 0.*'w' would overflow"):
            trainer.train(lambda: [[([1, 1e38],)]])
        trainer.train(lambda: [[([2, 3],)]])
        assert parameters["w"].ravel().tolist() == [-2, -3]


def test_a_sparse_port_gets_two_requests_a_step_and_is_never_read_before_its_commit(monkeypatch):
    methods, start = [], server_group.Channel.start

    def noted(channel, method, request, timeout):
        methods.extend([method] if request.fields["shard"] == 1 else [])
        return start(channel, method, request, timeout)

    with serving(sparse=1):
        line, seen = Line(weight={"sparse_update": True}), []
        look = on(event.EndIteration, lambda _: seen.append(line.w))
        line.train((1, 1), (1, 1), event_handler=look)
        assert seen == approx([0.2, 0.36])
        monkeypatch.setattr(server_group.Channel, "start", noted)
        mark = on(event.BeginIteration, lambda _: methods.append("batch"))
        assert line.train((1, 1), (1, 1), event_handler=mark) == approx(0.5904)
    assert methods[methods.index("batch") :][:4] == ["batch", "rows", "enter", "batch"]


def test_a_sparse_port_commits_the_step_before_an_interruption_once():
    def interrupt(_):
        raise KeyboardInterrupt

    with serving(trainers=2, sparse=1):
        first, second = each_trainer(2, lambda: Line(weight={"sparse_update": True}))
        stop = on(event.EndIteration, interrupt)
        errors = together(
            lambda: first.train((1, 1), (1, 1), event_handler=stop),
            lambda: second.train((1, 1), (1, 1)),
        )
        assert isinstance(errors[0], KeyboardInterrupt)
        assert "trainer 0 stopped" in str(errors[1])
        assert [first.w, second.w] == approx([0.4, 0.4])
        ends = together(lambda: first.train((1, 1)), lambda: second.train((1, 1)))
        assert ends == approx([0.64, 0.64])


def test_nobody_waits_for_a_trainer_that_has_left_or_finished():
    with serving(trainers=2):
        a, b = each_trainer(2, Line)
        error, _ = together(lambda: a.train((1, 1), num_passes=2), lambda: b.train((1, 1)))
        assert "trainer 1 has ended its training" in str(error)
        b.trainer._strategy.close()
        with pytest.raises(sampan.Error, match="trainer 1 has left the job"):
            a.train((1, 1))


def test_waits_say_what_they_wait_for(monkeypatch, caplog):
    monkeypatch.setattr(shard_service, "POLL_SECONDS", 0.2)
    monkeypatch.setattr(server_group, "_FIRST_NOTICE_SECONDS", 0)

    def after(words):
        wait_until(lambda: words in caplog.text, words)

    def late(line):
        after("Waiting for trainer 1 to start")
        caplog.clear()
        wait = on(event.EndForwardBackward, lambda _: after("trainer 1 to come to the barrier"))
        return line.train((1, 1), event_handler=wait)

    with caplog.at_level(logging.INFO), serving(2, log_period_server=1, log_barrier_show_log=True):
        a, b = each_trainer(2, Line)
        assert together(lambda: a.train((1, 1)), lambda: late(b)) == approx([0.4, 0.4])
    assert "last at the barrier, on average: trainer" in caplog.text


def test_a_trainer_gives_up_on_a_server_that_never_comes(monkeypatch):
    monkeypatch.setenv("SAMPAN_SERVER_TIMEOUT", "0.1")
    sampan.init(port=(port := free_ports()))
    with pytest.raises(ConnectionError, match=f"SAMPAN_SERVER_TIMEOUT.*127.0.0.1:{port}"):
        Line().train((1, 1))


def test_trainers_that_disagree_are_told_how():
    with serving(trainers=2):
        a, twin = Line(), Line()
        pool = concurrent.futures.ThreadPoolExecutor(2)
        ended, _ = concurrent.futures.wait(
            [pool.submit(a.train), pool.submit(twin.train)], PATIENCE, "FIRST_COMPLETED"
        )
        assert "this trainer's trainer_id" in str(ended.pop().exception())
        sampan.init(trainer_id=1)
        assert Line().train((1, 1)) == approx(0.2)
        pool.shutdown()

        sampan.init(trainer_id=0)
        a = Line()
        sampan.init(trainer_id=1)
        b = Line(clip_norm=1)
        first, second = together(a.train, b.train)
        assert "trainer 1 was refused" in str(first)
        assert "one program with the same flags" in str(second)
        sampan.init(num_gradient_servers=3)
        with pytest.raises(ValueError, match="num_gradient_servers is 2, but this trainer's is 3"):
            Line().train()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"rdma_tcp": "rdma"}, "all-reduce"),
        ({"pservers": "127.0.0.1:7164"}, "without ports"),
        ({"trainer_id": 1}, "below num_gradient_servers"),
        ({"ports_num": 0}, "ports_num is 0"),
        ({"port": 65535, "ports_num_for_sparse": 1}, "ports_num_for_sparse is 1"),
        ({"parameter_block_size": -1}, "parameter_block_size is -1"),
        ({"loadsave_parameters_in_pserver": True}, "no parameter has sparse_update"),
    ],
)
def test_impossible_flags_are_refused(flags, words):
    sampan.init(**flags)
    with pytest.raises(ValueError, match=words):
        Line()


def test_settings_of_the_other_mode_are_refused(tmp_path):
    with pytest.raises(ValueError, match="num_batches_per_send_parameter is 2"):
        Line(is_local=True, num_batches_per_send_parameter=2)
    with pytest.raises(ValueError, match="checkpoint_dir cannot be used"):
        Line().train(checkpoint_dir=tmp_path)
    with pytest.raises(ValueError, match="save_checkpoint cannot be used"):
        Line().trainer.save_checkpoint(tmp_path / "state")
    sampan.init(loadsave_parameters_in_pserver=True)
    with pytest.raises(ValueError, match="has no parameter servers"):
        Line(is_local=True)


@pytest.mark.parametrize("is_async", [False, True])
def test_gradients_are_sent_every_n_batches_and_values_fetched_every_m(is_async):
    costs = []
    note = on(event.EndIteration, lambda event: costs.append(event.cost))
    with serving():
        every = {"num_batches_per_send_parameter": 2, "num_batches_per_get_parameter": 3}
        w = Line(is_async=is_async, **every).train(*[(1, 1)] * 5, event_handler=note)
    # Steps of 0.2 + 0.2, 0.2 + 0.12 and, at the end of the pass, 0.12.
    assert costs == approx([1, 1, 1, 0.36, 0.36])
    assert w == approx(0.84)


@pytest.mark.parametrize(
    ("ratio", "others", "applied"), [(0, 1, True), (1.0, 2, False), (2.5, 3, True), (2.5, 4, False)]
)
def test_an_asynchronous_gradient_that_lags_is_dropped(ratio, others, applied):
    with serving(trainers=2):
        a, b = each_trainer(2, lambda: Line(is_async=True, async_lagged_grad_discard_ratio=ratio))
        # The second trainer begins and ends while the first holds a gradient.
        overtake = on(event.EndForwardBackward, lambda _: b.train(*[(0, 0)] * others))
        assert a.train((1, 1), event_handler=overtake) == approx(0.2 * applied)
        assert b.w == approx(0.2 * applied)


def test_async_count_passes_are_asynchronous_and_the_rest_synchronous():
    ended = threading.Event()
    with serving(trainers=2, async_count=1):
        a, b = each_trainer(2, Line)
        tell = on(event.EndPass, lambda _: ended.set())
        wait = on(event.BeginPass, lambda _: ended.wait(PATIENCE))
        found = together(
            lambda: a.train((1, 1), num_passes=2, event_handler=tell),
            lambda: b.train((0, 0), num_passes=2, event_handler=wait),
        )
    assert found == approx([0.36, 0.36])


def test_distribute_test_merges_the_trainers_tests():
    with serving(trainers=2, dense=2, distribute_test=True):
        a, b = each_trainer(2, Line)
        found = together(
            lambda: a.trainer.test(lambda: [[([1], [1])]]).cost,
            lambda: b.trainer.test(lambda: [[([1], [2]), ([1], [2])]]).cost,
        )
    assert found == approx([3, 3])


def test_uneven_sparse_load_stops_training():
    flags = {"check_sparse_distribution_in_pserver": True, "check_sparse_distribution_batches": 3}
    with serving(sparse=2, **flags):
        sampan.init(check_sparse_distribution_in_pserver=False)  # the server's flag is enough
        cases.build("sparse/descent", False)[1].train(lambda: [[([0, 1], 0)]] * 4)
        with pytest.raises(sampan.DataError, match="uneven: in 3 of 3 batches"):
            cases.build("sparse/descent", False)[1].train(lambda: [[([0, 2], 0)]] * 4)


def test_servers_save_and_load_tables_whatever_their_number(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    with serving(sparse=2, parameter_block_size_for_sparse=10):
        parameters, trainer = cases.build("sparse/averaging", False)
        trainer.train(lambda: BATCHES, feeding=cases.FEEDING)
        trainer._strategy.save_tables("saved")
        expected = cases.results(parameters, trainer)["saved table"]
        os.symlink(tmp_path, "link")
        for outside in ("..", str(tmp_path / "home2"), "link"):
            with pytest.raises(ValueError, match="is outside"):
                trainer._strategy.save_tables(outside)
    assert sorted(os.listdir("saved")) == ["table.0-of-2.block-2", "table.1-of-2.block-2"]
    with serving(sparse=3, parameter_block_size_for_sparse=0):
        parameters, trainer = cases.build("sparse/descent", False)
        trainer._strategy.load_tables("saved")
        trainer.train(list, 0)
        np.testing.assert_array_equal(parameters["table"], expected)

        os.truncate("saved/table.1-of-2.block-2", 100)
        with pytest.raises(sampan.FormatError, match="cut short"):
            trainer._strategy.load_tables("saved")
        with pytest.raises(sampan.FormatError, match="no file for table 'table'"):
            trainer._strategy.load_tables(".")
        other = cases.build("dense/descent", True)[0]
        with open("table", "wb") as file:
            other.serialize("table", file)
        trainer._strategy.load_tables(".")
        np.testing.assert_array_equal(parameters["table"], other["table"])
