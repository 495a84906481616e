"""A parameter server averages the gradients of two trainers."""

import os
import signal
import socket

import paddle.fluid as fluid

from fluid.kit import two_layers


def cluster(t, build, servers, trainers):
    """Train for three steps with processes on loopback. This one is trainer 0."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    probes = [socket.socket() for _ in range(servers)]
    for probe in probes:
        probe.bind(("127.0.0.1", 0))
    endpoints = [f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes]
    for probe in probes:
        probe.close()

    def transpiled(trainer):
        cost, transpiler = build(), fluid.DistributeTranspiler()
        transpiler.transpile(trainer, pservers=",".join(endpoints), trainers=trainers)
        return cost, transpiler

    def serve(endpoint):
        _, transpiler = transpiled(0)
        program = transpiler.get_pserver_program(endpoint)
        t.exe.run(transpiler.get_startup_program(endpoint, program))
        for parameter in t.parameters():
            if fluid.global_scope().find_var(parameter.name) is not None:
                t.set(parameter.name, t.seed_of(parameter, 0.5))
        t.exe.run(program)

    def train(trainer):
        cost, transpiler = transpiled(trainer)
        program = transpiler.get_trainer_program()
        t.start()
        for step in range(3):
            t.run(f"step {step}", [cost], step * trainers + trainer, program)
        t.note_parameters()
        t.exe.close()

    children = []
    try:
        for function, argument in [(serve, x) for x in endpoints] + [
            (train, k) for k in range(1, trainers)
        ]:
            children.append(os.fork())
            if children[-1] == 0:
                try:
                    signal.alarm(50)
                    function(argument)
                finally:
                    os._exit(0)
        train(0)
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def case(t):
    def build():
        cost = two_layers(t)
        fluid.optimizer.Momentum(0.05, 0.9, regularization=fluid.regularizer.L2Decay(0.1)).minimize(
            cost
        )
        return cost

    cluster(t, build, servers=1, trainers=2)
