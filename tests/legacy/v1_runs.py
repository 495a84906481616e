"""Running `sampan train` in this process, on files in a scratch folder."""

import re
import sys
import textwrap
from pathlib import Path

import numpy as np

from sampan import cli
from sampan._runtime import flags as _flags

HELPERS = "from paddle.trainer_config_helpers import *\n"
PROVIDERS = "from paddle.trainer.PyDataProvider2 import *\n"

LINE_PROVIDER = """
@provider(input_types=[dense_vector(1), dense_vector(1)], should_shuffle=False)
def process(settings, line):
    for i in range(int(line)):
        x = i % 10 * 0.1
        yield [x], [2 * x + 0.3]
"""
LINE_CONFIG = """
define_py_data_sources2(['20'], {test}, 'data', 'process')
settings(batch_size=4, learning_rate=0.05, {settings})
x = data_layer('x', 1)
y = fc_layer(x, 1, LinearActivation(), 'fit', ParamAttr(name='w'), ParamAttr(name='b'), {extra})
outputs(square_error_cost(y, data_layer('y', 1)))
"""


class Workspace:
    def __init__(self, capture):
        self._capture = capture

    def write(self, config=None, provider=None):
        if config is not None:
            Path("config.py").write_text(HELPERS + textwrap.dedent(config))
        if provider is not None:
            Path("data.py").write_text(PROVIDERS + textwrap.dedent(provider))

    def write_line(self, settings="", test="['6']", extra="None"):
        self.write(LINE_CONFIG.format(settings=settings, test=test, extra=extra), LINE_PROVIDER)

    def command(self, *words, status=0):
        """Run a command with fresh flags and modules, and return what it printed."""
        _flags._given.clear()
        sys.modules.pop("data", None)
        self._capture.readouterr()
        found = cli.main(words)
        printed = self._capture.readouterr()
        assert found == status, printed.err
        return printed.out + printed.err

    def train(self, *flags, status=0):
        usual = ["--config=config.py", "--save_dir=out", "--num_passes=1"]
        return self.command("train", *usual, *flags, status=status)

    def refusal(self, *flags):
        """Return the one message of a job that fails by the user's mistake."""
        log = self.train(*flags, status=1)
        assert "Traceback" not in log
        return log.splitlines()[-1].removeprefix("sampan train: ")


def values(path):
    return np.fromfile(path, "<f4", offset=16)


def messages(log):
    """Return the text after the prefix of each line that has one."""
    return re.findall(r"^I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] (.*)$", log, re.MULTILINE)


def figures(log, pattern):
    return [float(number) for number in re.findall(pattern, log)]
