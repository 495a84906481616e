"""Programs in processes of their own: the imports, the forms of 2018, and Python 2."""

import os
import subprocess
import sys
import textwrap

import pytest

from fluid.test_servers import free_endpoints

RUN = [sys.executable, "-m", "sampan", "run"]

CLASSIFIER = """
    import os
    import numpy as np
    import paddle.v2 as paddle
    import paddle.fluid as fluid
    import paddle.fluid.profiler as profiler
    from paddle.fluid.initializer import MSRA, init_on_cpu
    from paddle.fluid.param_attr import ParamAttr

    def samples():
        for n in xrange(24L):
            yield np.eye(4)[n % 4].repeat(4), n % 4 / 2

    image = fluid.layers.data(name=u'image', shape=[1, 4, 4], dtype='float32')
    label = fluid.layers.data(name='label', shape=[1], dtype='int64')
    x = fluid.layers.conv2d(input=image, num_filters=9 / 2, filter_size=3, padding=(3 - 1) / 2,
                            param_attr=ParamAttr(initializer=MSRA()), use_mkldnn=False)
    p = fluid.layers.fc(input=fluid.layers.batch_norm(input=x, act='relu'), size=2, act='softmax')
    cost = fluid.layers.reduce_sum(fluid.layers.cross_entropy(input=p, label=label)) / 8
    size = fluid.layers.create_tensor(dtype='int64')
    right = fluid.layers.accuracy(input=p, label=label, total=size)
    with init_on_cpu():
        rate = fluid.layers.piecewise_decay(boundaries=[9], values=[0.05, 0.01])
    ops, pairs = fluid.optimizer.Momentum(learning_rate=rate, momentum=0.9).minimize(cost)
    test = fluid.default_main_program().clone()
    with fluid.program_guard(test):
        test = fluid.io.get_inference_program(target_vars=[right])
    fluid.memory_optimize(fluid.default_main_program())
    fluid.default_startup_program().random_seed = 3

    exe, role = fluid.Executor(fluid.CUDAPlace(0)), os.environ['ROLE']
    main = fluid.default_main_program()
    if role != 'LOCAL':
        t, server = fluid.DistributeTranspiler(), os.environ['SERVER']
        t.transpile(ops, pairs, 0, pservers=server, trainers=1)
        if role == 'PSERVER':
            main = t.get_pserver_program(server)
            exe.run(t.get_startup_program(server, main))
            exe.run(main)
            raise SystemExit
        main = t.get_trainer_program()
    exe.run(fluid.default_startup_program())
    feeder = fluid.DataFeeder(place=fluid.CPUPlace(), feed_list=[image, label])
    with profiler.profiler('All', 'total'):
        for _ in range(5):
            for batch in paddle.batch(samples, 8)():
                loss, = exe.run(main, feed=feeder.feed(batch), fetch_list=[cost])
        profiler.reset_profiler()
    fluid.transpiler.InferenceTranspiler().transpile(test, fluid.CPUPlace())
    mean = fluid.average.WeightedAverage()
    last, share, count = exe.run(test, feed=feeder.feed(samples()), fetch_list=[cost, right, size])
    mean.add(value=share, weight=count)
    print 'cost %f, test %f, right %.2f of %d' % (loss[0], last[0], mean.eval(), count)
    if role == 'CLOSING':
        exe.close()
"""


def test_a_python_2_program_of_2018_trains_alone_and_through_a_server(tmp_path):
    (tmp_path / "train.py").write_text(textwrap.dedent(CLASSIFIER))
    command, environment = (
        [*RUN, "--cpu", "train.py"],
        os.environ | {"SERVER": free_endpoints(1)[0]},
    )

    def printed(role):
        return subprocess.check_output(
            command, env=environment | {"ROLE": role}, text=True, timeout=600
        )

    with subprocess.Popen(command, env=environment | {"ROLE": "PSERVER"}) as server:
        try:
            local = printed("LOCAL")
            assert local.endswith("right 1.00 of 24\n")
            assert printed("TRAINER") == local
            # It did not close, so the server has kept the values for the next.
            assert float(printed("CLOSING").split()[1][:-1]) < float(local.split()[1][:-1])
            assert server.wait(600) == 0
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("imports", "version"),
    [
        ("paddle", "1.8.5"),
        ("paddle.dataset.uci_housing, paddle.reader", "1.8.5"),
        ("paddle.v2", "0.11.0"),
        ("paddle.trainer_config_helpers", "0.11.0"),
        ("paddle.v2, paddle.v2.fluid.layers", "1.8.5"),
    ],
)
def test_install_serves_an_ordinary_process(imports, version):
    program = f"""
import sys, sampan.legacy
sampan.legacy.install()
import {imports}
print(paddle.__version__)
from paddle.utils.plot import Ploter
from paddle.fluid.layers.nn import fc
assert fc is paddle.fluid.layers.fc and paddle.batch is sampan.batch
assert "sampan.cluster" not in sys.modules
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{version}\n"
