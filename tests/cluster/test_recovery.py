"""Fault-tolerant servers: their places in etcd, who initialises them, and their checkpoints."""

import concurrent.futures
import contextlib
import io
import itertools
import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from cluster_processes import SAMPAN, free_ports, wait_until
from recoverable_trainer import line_model, table_model

import sampan
from sampan import optimizer
from sampan.cli import main
from sampan.cluster._elastic.server_checkpoints import FileRecord, ServerCheckpoints
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._etcd.lease import Lease
from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._pserver.shard_service import SERVICE, ShardService
from sampan.cluster._rpc.security import Listening
from sampan.cluster._rpc.transport import Server, UnreachableError


def make_trainer(model, rule=None, start=None, **remote):
    with sampan.scope():
        cost, usual_rule, sample_of = model()
        parameters = sampan.parameters.create(cost)
        if start is not None:
            parameters["w"] = np.full((1, 1), start, np.float32)
        trainer = sampan.trainer.SGD(
            cost, parameters, rule or usual_rule, None, not remote, **remote
        )
    return trainer, parameters, sample_of


def saved_values(trainer):
    trainer.save_parameter_to_tar(stream := io.BytesIO())
    saved = sampan.parameters.Parameters.from_tar(io.BytesIO(stream.getvalue()))
    return {name: saved[name] for name in saved.names()}


def assert_same_model(trainer, local):
    found, expected = saved_values(trainer), saved_values(local)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-6, err_msg=name)


class CrashingServer:
    """Dies right after a checkpoint that follows every third push, before it answers that push."""

    def __init__(self, folder, index):
        self._folder, self._index = str(folder), index
        self._pushes = self.crashes = 0
        self._start()
        names = self._service.handlers
        self.server = Server(SERVICE, {n: self._handler(n) for n in names}, Listening(), 0).start()

    def _start(self):
        self._service = ShardService(ServerSettings(), self._index)
        record = FileRecord(self._folder, self._index)
        self._checkpoints = ServerCheckpoints(self._folder, self._index, record)
        self._checkpoints.restore(self._service.restore)

    def _handler(self, name):
        def handle(request):
            reply = self._service.handlers[name](request)
            self._pushes += name == "push"
            if name == "push" and self._pushes % 3 == 0:
                self._checkpoints.save(self._service.snapshot)
                self._start()
                self.crashes += 1
                raise UnreachableError("crashed")
            return reply

        return handle


RULES = {
    "Momentum": lambda **more: optimizer.Momentum(momentum=0.9, **more),
    "decay": lambda **more: optimizer.Momentum(
        regularization=optimizer.L2Regularization(0.1), **more
    ),
    "Adam": optimizer.Adam,
    "lazy Adam": lambda **more: optimizer.Adam(lazy=True, **more),
    "AdamW": optimizer.AdamW,
    "Adamax": optimizer.Adamax,
    "AdaGrad": optimizer.AdaGrad,
    "DecayedAdaGrad": optimizer.DecayedAdaGrad,
    "AdaDelta": optimizer.AdaDelta,
    "RMSProp": optimizer.RMSProp,
    "averaged": lambda **more: optimizer.Adam(model_average=optimizer.ModelAverage(0.5), **more),
}


@pytest.mark.filterwarnings("ignore:.*visits all rows")
@pytest.mark.parametrize("rule", RULES)
def test_restored_servers_and_resent_updates_equal_local_training(tmp_path, rule):
    schedule = {"learning_rate_decay_a": 0.1, "learning_rate_decay_b": 0.5}
    settings = {"learning_rate": 0.1, **schedule}
    with contextlib.ExitStack() as stack:
        servers = [CrashingServer(tmp_path, index) for index in range(2)]
        for one in servers:
            stack.callback(one.server.stop)
        spec = ", ".join(one.server.address for one in servers)
        sampan.init(parameter_block_size=2, parameter_block_size_for_sparse=4)
        local, _, sample_of = make_trainer(table_model, RULES[rule](**settings))
        remote = make_trainer(
            table_model, RULES[rule](**settings), pserver_spec=spec, use_etcd=False
        )
        for trainer in (local, remote[0]):
            trainer.train(sampan.batch(lambda: map(sample_of, range(0, 90, 7)), 3), 2)
        assert min(one.crashes for one in servers) >= 4
        assert_same_model(remote[0], local)


def start_server(processes, endpoints, *flags):
    fixed = ["--port=0", f"--etcd-endpoint={endpoints}", "--checkpoint-path=checkpoints"]
    return processes.start(*SAMPAN, "pserver", *fixed, *flags)


def index_of(server):
    found = re.search(r"Server (\d+) serving", server.output())
    return found and int(found[1])


class EnoughError(Exception):
    pass


def test_servers_claim_places_and_a_spare_takes_over_under_an_endless_reader(processes, endpoints):
    etcd = Etcd(endpoints, 60)
    servers = [
        start_server(processes, endpoints, "--num-pservers=2", "--etcd-ttl=20") for _ in "abc"
    ]
    wait_until(lambda: {index_of(server) for server in servers} == {0, 1, None}, "two claims")
    by_index = {index_of(server): server for server in servers}
    local, _, sample_of = make_trainer(table_model)
    remote, _, _ = make_trainer(table_model, pserver_spec=endpoints)

    def endless():
        return ([sample_of(7 * number)] for number in itertools.count())

    def stop_at_10(event):
        if isinstance(event, sampan.event.EndIteration) and event.batch_id == 10:
            raise EnoughError

    def replace_server_1(event):
        if isinstance(event, sampan.event.EndIteration) and event.batch_id == 5:
            by_index[1].send_signal(signal.SIGINT)  # it saves, so nothing is lost
            by_index[1].finish()
        stop_at_10(event)

    for trainer, handler in [(local, stop_at_10), (remote, replace_server_1)]:
        with pytest.raises(EnoughError):
            trainer.train(endless, 1, handler)
    assert index_of(by_index[None]) == 1
    assert_same_model(remote, local)
    assert (etcd.get("/ps_desired"), etcd.get("/init_ps/lock")) == (b"2", None)

    record = etcd.get("/checkpoints/0")
    etcd.request("/lease/revoke", {"ID": etcd.create("/ps/0", b"")[1]})
    assert "lease in etcd has lapsed" in by_index[0].finish(1)
    assert etcd.get("/checkpoints/0") == record

    Path(json.loads(record)["path"]).write_bytes(b"rot")
    assert "is damaged" in start_server(processes, endpoints).finish(1)
    assert etcd.get("/ps/0") is None

    # With its record deleted it starts empty, and no trainer passes off new values as trained.
    etcd.change({"/checkpoints/0": None}, [])
    start_server(processes, endpoints)
    with pytest.raises(sampan.Error, match="server 0 has come back without its share"):
        remote.train(lambda: itertools.islice(endless(), 2))


def test_a_job_whose_only_server_lost_its_model_does_not_begin_again(processes, endpoints):
    Etcd(endpoints, 60).change({"/init_ps/done": b"1"}, [])
    start_server(processes, endpoints, "--etcd-ttl=1h")
    with pytest.raises(sampan.Error, match="server 0 has come back without its share"):
        make_trainer(line_model, pserver_spec=endpoints)[0].train(list)


def test_one_trainer_initialises_and_a_dead_one_is_replaced(processes, endpoints):
    start_server(processes, endpoints, "--etcd-ttl=1h")
    etcd = Etcd(endpoints, 60)
    rivals = [make_trainer(line_model, start=start, pserver_spec=endpoints) for start in (3, 4)]
    dying = Lease(etcd, 600)
    assert dying.claim("/init_ps/lock", b"a trainer that never finishes")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = [pool.submit(trainer.train, list) for trainer, _, _ in rivals]
        try:
            assert not concurrent.futures.wait(runs, 0.5).done
            assert etcd.get("/init_ps/done") is None
        finally:
            dying.close()
        for run in runs:
            run.result()
    late = make_trainer(line_model, start=5, pserver_spec=endpoints)
    late[0].train(list)
    assert {parameters["w"].item() for _, parameters, _ in [*rivals, late]} in ({3}, {4})
    assert etcd.get("/init_ps/done") is not None


def test_a_server_with_an_index_recovers_without_etcd(processes):
    port = free_ports()
    command = [*SAMPAN, "pserver", f"-port={port}", "-index=0", "-checkpoint-path=checkpoints"]
    server = processes.start(*command)
    remote = {"pserver_spec": f"127.0.0.1:{port}", "use_etcd": False}
    make_trainer(line_model, start=1, **remote)[0].train(list)
    server.kill()
    server.wait()
    processes.start(*command)
    trainer, parameters, sample_of = make_trainer(line_model, start=5, **remote)
    trainer.train(lambda: [[sample_of(0)]])
    assert parameters["w"].item() == pytest.approx(1.2)


def start_with_index(processes):
    port = free_ports()
    flags = [f"--port={port}", "--index=0", "--checkpoint-path=checkpoints"]
    remote = {"pserver_spec": f"127.0.0.1:{port}", "use_etcd": False}
    return processes.start(*SAMPAN, "pserver", *flags), remote


def test_a_server_that_cannot_save_as_it_stops_fails(processes):
    server, remote = start_with_index(processes)
    make_trainer(line_model, **remote)[0].train(list)
    shutil.rmtree(folder := processes.folder / "checkpoints")
    folder.touch()
    server.terminate()
    assert "Not a directory" in server.finish(1)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ({"async_count": 2}, {}),
        ({"distribute_test": True}, {}),
        ({}, {"async_lagged_grad_discard_ratio": 2}),
    ],
)
def test_a_setting_that_needs_numbered_trainers_is_refused(endpoints, flags, settings):
    sampan.init(**flags)
    with pytest.raises(ValueError, match=f"{min(flags | settings)} needs a fixed number"):
        make_trainer(line_model, optimizer.Momentum(**settings), pserver_spec=endpoints)


def test_a_local_trainer_refuses_servers(endpoints):
    cost, rule, _ = line_model()
    with pytest.raises(ValueError, match="pass is_local=False"):
        sampan.trainer.SGD(cost, sampan.parameters.create(cost), rule, pserver_spec=endpoints)


@pytest.mark.parametrize(
    "spec", ["http://127.0.0.1:2379", "127.0.0.1", "127.0.0.1:0", ",", "127.0.0.1:1,127.0.0.1:1"]
)
def test_a_wrong_list_of_servers(spec):
    with pytest.raises(ValueError, match="pserver_spec"):
        make_trainer(line_model, pserver_spec=spec, use_etcd=False)


def test_a_server_says_at_once_what_is_wrong(tmp_path, endpoints, capsys):
    (tmp_path / "file").touch()
    Etcd(endpoints, 60).change({"/ps_desired": b"two"}, [])
    usual = ["pserver", "--port=0", f"--etcd-endpoint={endpoints}", f"--checkpoint-path={tmp_path}"]
    for flag, message in [
        (f"--checkpoint-path={tmp_path}/file/below", "checkpoints cannot be written"),
        ("--num-pservers=0", "must be from 1"),
        ("--index=-2", "must be from -1"),
        ("--index=0", "does not use etcd"),
        ("--dial-timeout=1m", "/ps_desired in etcd is 'two'"),
    ]:
        assert main([*usual, flag]) == 1
        assert message in capsys.readouterr().err
    Etcd(endpoints, 60).change({"/ps_desired": b"2"}, [])
    assert main([*usual, "--num-pservers=3"]) == 1
    assert "--num-pservers is 3, but the job in etcd has 2" in capsys.readouterr().err
