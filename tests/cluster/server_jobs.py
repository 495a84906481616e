"""Servers and trainers as threads of the test's own process, which talk over real sockets."""

import concurrent.futures
import contextlib

import numpy as np
from cluster_processes import PATIENCE, free_ports

import sampan
from sampan import data_type, layer
from sampan.cluster._pserver.server_process import HostShards
from sampan.cluster._pserver.server_settings import ServerSettings
from sampan.cluster._rpc.security import Listening


@contextlib.contextmanager
def serving(trainers=1, dense=1, sparse=0, listening=None, **flags):
    """Start servers, and set the flags that lead trainers to them."""
    ports = {"port": free_ports(dense + sparse), "ports_num": dense, "ports_num_for_sparse": sparse}
    sampan.init(num_gradient_servers=trainers, **ports, **flags)
    shards = HostShards(ServerSettings.from_flags(), listening or Listening())
    try:
        yield shards
    finally:
        shards.stop()


def each_trainer(count, make):
    made = []
    for trainer in range(count):
        sampan.init(trainer_id=trainer)
        made.append(make())
    return made


def together(*actions):
    """Run functions at once, and return what each returned or raised."""
    pool = concurrent.futures.ThreadPoolExecutor(len(actions))
    futures = [pool.submit(action) for action in actions]
    pool.shutdown(wait=False)
    return [future.exception(PATIENCE) or future.result() for future in futures]


class Line:
    """A sample (x, y) costs (wx - y) squared. w starts at 0, and the learning rate is 0.1."""

    def __init__(self, weight=None, is_local=False, **settings):
        with sampan.scope():
            x = layer.data(name="x", type=data_type.dense_vector(1))
            y = layer.data(name="y", type=data_type.dense_vector(1))
            w = sampan.attr.Param(name="w", **(weight or {}))
            linear = sampan.activation.Linear()
            output = layer.fc(input=x, size=1, act=linear, bias_attr=False, param_attr=w)
            cost = layer.square_error_cost(input=output, label=y)
        self.parameters = sampan.parameters.create(cost)
        self.parameters["w"] = np.zeros((1, 1))
        rule = sampan.optimizer.Momentum(momentum=0, learning_rate=0.1, **settings)
        self.trainer = sampan.trainer.SGD(cost, self.parameters, rule, is_local=is_local)

    @property
    def w(self):
        return float(self.parameters["w"][0, 0])

    def train(self, *pairs, **options):
        """Make a batch of each (x, y), and return w."""
        self.trainer.train(lambda: [[([x], [y])] for x, y in pairs], **options)
        return self.w


def on(kind, action):
    """Return an event handler that calls `action` with each event of a kind."""
    return lambda event: action(event) if isinstance(event, kind) else None
