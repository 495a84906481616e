"""DistributeTranspiler, with each server and trainer on a thread and in a scope of its own."""

import concurrent.futures
import socket
import threading

import numpy as np
import paddle.fluid as fluid
import pytest
from paddle.fluid import layers

import sampan
from fluid.kit import Trial, sparse_table, two_layers
from fluid.recorded import fresh_programs
from sampan.cluster._pserver.server_group import ServerGroup
from sampan.cluster._rpc.message import Message


def free_endpoints(count):
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    endpoints = [f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes]
    for probe in probes:
        probe.close()
    return endpoints


def in_background(function, *arguments):
    future = concurrent.futures.Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Process:
    """What one process builds. Without endpoints it trains locally."""

    def __init__(self, build, endpoints=(), trainer=0, seed=1, **settings):
        self.t, self.scope = Trial(), fluid.Scope()
        with fresh_programs():
            self.program, self.startup = (
                fluid.default_main_program(),
                fluid.default_startup_program(),
            )
            self.startup.random_seed = seed
            self.cost = build(self.t)
            self.transpiler = fluid.DistributeTranspiler()
            if endpoints:
                self.transpiler.transpile(trainer, pservers=",".join(endpoints), **settings)

    def run(self, program, feed=None, fetch=()):
        return self.t.exe.run(program, feed, fetch, scope=self.scope)

    def serve(self, endpoint):
        program, startup = self.transpiler.get_pserver_programs(endpoint)
        self.run(startup)
        return in_background(self.run, program)

    def train(self, batches, starts=True, closes=True):
        if starts:
            self.run(self.startup)
        costs = [self.run(self.program, self.t.feed(x), [self.cost])[0].item() for x in batches]
        if closes:
            self.t.exe.close()
        return costs

    def values(self):
        return {
            x.name: self.scope.values[x.name].array().tolist()
            for x in self.program.all_parameters()
        }


def job(build, servers=1, trainers=1, **settings):
    endpoints = free_endpoints(servers)
    settings["trainers"] = trainers
    served = [Process(build, endpoints, **settings).serve(x) for x in endpoints]
    return served, [Process(build, endpoints, i, seed=2 + i, **settings) for i in range(trainers)]


def assert_ended(served):
    assert [x.result(60) for x in served] == [[]] * len(served)


def mobilenet(t):
    """All 28 layers at full width, with the depthwise filters of 512 x 1 x 3 x 3."""

    def convolved(x, filters, size, stride=1, groups=1):
        attr = fluid.initializer.MSRA()
        x = layers.conv2d(x, filters, size, stride, size // 2, 1, groups, attr, False, groups == 1)
        return layers.batch_norm(x, act="relu")

    x = convolved(t.reals("image", [3, 40, 40]), 32, 3, 2)
    for filters in [64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]:
        stride = 2 if 64 < filters > x.shape[1] else 1
        x = convolved(convolved(x, x.shape[1], 3, stride, x.shape[1]), filters, 1)
    p = layers.fc(layers.pool2d(x, 0, "avg", global_pooling=True), 10, act="softmax")
    cost = layers.mean(layers.cross_entropy(p, t.ids("label", 10)))
    rate = layers.piecewise_decay([2], [0.01, 0.001])
    fluid.optimizer.Momentum(rate, 0.9, regularization=fluid.regularizer.L2Decay(5e-5)).minimize(
        cost
    )
    return cost


def table_under(optimizer, clip=None, averages=False):
    def build(t):
        cost = sparse_table(t)
        if clip:
            fluid.clip.set_gradient_clip(clip)
        optimizer().minimize(cost)
        if averages:
            fluid.optimizer.ModelAverage(0.5, 2, 3)
        return cost

    return build


def descent(t):
    fluid.optimizer.SGD(0.1).minimize(cost := two_layers(t))
    return cost


BUILDS = {
    "sgd": table_under(lambda: fluid.optimizer.SGD(layers.noam_decay(4, 2))),
    "adagrad": table_under(
        lambda: fluid.optimizer.Adagrad(0.1), fluid.clip.GradientClipByValue(0.1)
    ),
    "lazy": table_under(lambda: fluid.optimizer.Adam(0.1, lazy_mode=True), averages=True),
    "adam": table_under(
        lambda: fluid.optimizer.Adam(0.1), fluid.clip.GradientClipByGlobalNorm(0.1)
    ),
}


def test_mobilenet_with_one_server_and_one_trainer_equals_local_training():
    served, (trainer,) = job(mobilenet)
    local = Process(mobilenet)
    assert trainer.train(range(3)) == local.train(range(3))
    assert (512, 1, 3, 3) in [x.shape for x in local.program.all_parameters()]
    for x in local.program.all_parameters():
        assert np.array_equal(*(one.scope.values[x.name].array() for one in (trainer, local)))
    assert_ended(served)


@pytest.mark.parametrize(("servers", "sync_mode"), [(1, True), (2, True), (5, True), (2, False)])
@pytest.mark.parametrize("name", BUILDS)
def test_one_trainer_equals_local_training(name, servers, sync_mode):
    served, (trainer,) = job(BUILDS[name], servers, sync_mode=sync_mode)
    local = Process(BUILDS[name])
    assert trainer.train(range(5)) == local.train(range(5))
    assert trainer.values() == local.values()
    assert_ended(served)


@pytest.mark.parametrize("name", ["sgd", "lazy"])
def test_trainers_equal_places_and_one_may_finish_early(name):
    served, trainers = job(BUILDS[name], servers=2, trainers=2)
    costs = [in_background(x.train, range(i, 7, 2)) for i, x in enumerate(trainers)]
    local = Process(BUILDS[name])
    local.run(local.startup)
    shared = fluid.CompiledProgram(local.program).with_data_parallel(places=fluid.cpu_places(2))
    feeds = [[local.t.feed(x) for x in range(7)[first : first + 2]] for first in range(0, 7, 2)]
    expected = np.concatenate([local.run(shared, feed, [local.cost])[0] for feed in feeds])
    assert [x.result(60) for x in costs] == [expected[::2].tolist(), expected[1::2].tolist()]
    assert trainers[0].values() == local.values()
    assert_ended(served)


def test_asynchronous_trainers_wait_for_nobody_and_get_each_other_s_rows():
    served, (first, second) = job(BUILDS["sgd"], trainers=2, sync_mode=False)
    first.train([0], closes=False)
    second.train([1, 2])
    first.train([3], starts=False)
    local = Process(BUILDS["sgd"])
    local.train(range(3))
    before = np.array(local.values()["embedding_0.w_0"])
    unread = np.setdiff1d(range(12), np.array(first.t.feed(3)["word"]))
    assert (np.array(first.values()["embedding_0.w_0"])[unread] == before[unread]).all()
    assert_ended(served)


def test_only_the_rows_of_a_batch_travel():
    def build(t):
        rows = layers.embedding(t.ids("word", 100_000), [100_000, 8], is_sparse=True)
        fluid.optimizer.SGD(0.1).minimize(cost := layers.mean(rows))
        return cost

    served, (trainer,) = job(build)
    trainer.train([], closes=False)
    group = trainer.program.global_block().ops[-1].attrs["function"].__self__._group
    before = sum(group.traffic())
    trainer.train(range(3), starts=False, closes=False)
    assert sum(group.traffic()) - before < 5000
    trainer.t.exe.close()
    assert_ended(served)


def test_an_update_that_one_server_refuses_changes_no_server():
    def build(t):
        cost = layers.mean(layers.fc(t.reals("x", [4]), 1))
        fluid.optimizer.SGD(1e10).minimize(cost)
        return cost

    served, (trainer,) = job(build, servers=2)
    local = Process(build)
    for one in (trainer, local):
        one.run(one.startup)
        with pytest.raises(sampan.NumericError, match=r"'fc_0\.w_0' is not finite"):
            one.run(one.program, {"x": np.full((1, 4), 1e30)})
        one.train([0], starts=False)
    assert trainer.values() == local.values()
    assert_ended(served)


def test_a_bad_gradient_is_refused_and_the_server_lives_on():
    served, (trainer,) = job(descent)
    described = trainer.transpiler._job
    group = ServerGroup(1, described.endpoints.__getitem__, 60)
    group.digest = described.digest
    group.ask("fluid_join", group.to_all(trainer=0))
    good = {
        f"values:{name}": np.ones(x, "float32") for name, x in described.shards[0].gradients.items()
    }
    key, ids = "values:fc_0.w_0@GRAD", "ids:fc_0.w_0@GRAD"
    for number, (arrays, complaint) in enumerate(
        [
            ({x: good[x] for x in good if x != key}, r"'fc_0\.w_0@GRAD' is missing.*\(4, 3\)"),
            (good | {key: np.ones(0, "float32")}, r"'fc_0\.w_0@GRAD' is .* \(0,\).*\(4, 3\)"),
            (good | {key: good[key].T}, r"\(3, 4\).*\(4, 3\)"),
            (good | {ids: np.array([0, 1, 2, 4])}, "rising ids"),
            (good | {ids: np.array([0, 1, 1, 2])}, "rising ids"),
            (good | {key: good[key] * np.nan}, "not finite"),
        ]
    ):
        request = Message({"trainer": 0, "round": number, "pull": True, "whole": []}, arrays)
        with pytest.raises(sampan.Error, match=complaint):
            group.ask("fluid_step", {0: request})
    assert trainer.train(range(2)) == Process(descent).train(range(2))
    with pytest.raises(sampan.ModelError, match="has left"):
        trainer.train([0], starts=False)
    assert_ended(served)


def test_another_program_is_refused_and_a_trainer_may_start_again():
    served, (trainer,) = job(descent)
    endpoints = trainer.transpiler._job.endpoints
    for other in (Process(BUILDS["sgd"], endpoints), Process(descent, endpoints, trainers=2)):
        with pytest.raises(sampan.Error, match="must transpile one program alike"):
            other.train([0])
    costs, again = trainer.train([0], closes=False), Process(descent, endpoints, seed=5)
    costs += again.train([1], closes=False)
    with pytest.raises(sampan.Error, match="same trainer_id"):
        trainer.train([0], starts=False, closes=False)
    trainer.t.exe.close()
    assert costs + again.train([2], starts=False) == Process(descent).train(range(3))
    assert_ended(served)


def test_values_that_a_trainer_sets_are_replaced_with_a_warning():
    served, (trainer,) = job(BUILDS["sgd"])
    trainer.train([], closes=False)
    trainer.scope.find_var("embedding_0.w_0").get_tensor().set(np.full((12, 3), 9, "float32"))
    with pytest.warns(UserWarning, match="servers' values replace them"):
        trainer.train([0], starts=False)
    assert np.max(trainer.values()["embedding_0.w_0"]) < 9
    assert_ended(served)


def test_a_server_stays_on_loopback_unless_it_is_told_otherwise():
    with pytest.raises(ValueError, match=r"beyond loopback.*PADDLE_INIT_INSECURE"):
        Process(descent, ["0.0.0.0:6174"]).serve("0.0.0.0:6174").result(60)


def test_what_transpile_refuses():
    for endpoints, settings, complaint in [
        (["127.0.0.1"], {}, "HOST:PORT"),
        (["127.0.0.1:1", "127.0.0.1:1"], {}, "different"),
        (["127.0.0.1:1"], {"trainer": 1}, "trainer_id"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            Process(descent, endpoints, **settings)
    with pytest.raises(sampan.ModelError, match="after minimize"):
        Process(two_layers, ["127.0.0.1:1"])
    with pytest.raises(ValueError, match="must be one of"):
        Process(descent, ["127.0.0.1:1"]).serve("127.0.0.1:2")
