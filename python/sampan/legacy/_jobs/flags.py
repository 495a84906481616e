"""The flags of `sampan train`."""

import textwrap
from collections.abc import Iterable
from typing import Any

from sampan._errors import ArgumentValueError
from sampan._runtime import flags as _flags
from sampan.legacy import _flag_syntax
from sampan.legacy._jobs import log

_HELP = {
    "What to run": {
        "config": "the config file",
        "config_args": "k1=v1,k2=v2, for get_config_arg",
        "job": "train, test, checkgrad or time",
        "num_passes": "passes to train; in a test, the first pass not to test",
        "seed": "of initial values, dropout and shuffling; 0 takes it from the clock",
        "threads": "threads that compute; 0 is every core",
        "use_gpu": "compute on GPUs",
        "trainer_count": "GPUs that share each batch; on the CPU it changes nothing",
        "gpu_id": "the first GPU",
        "prev_batch_state": "recurrent layers go on from their state in the previous batch",
        "memory_threshold_on_load_data": "stop filling a shuffling pool at this share of memory",
    },
    "Models": {
        "save_dir": "the folder of the pass folders (default: the config's, ./output/model)",
        "saving_period": "passes between saves",
        "saving_period_by_batches": "also test and save after so many batches",
        "save_only_one": "delete the previous pass's folder after saving",
        "init_model_path": "the model to start from, or to test",
        "start_pass": "the first pass, which starts from the folder of the one before",
        "load_missing_parameter_strategy": "for a parameter that a model lacks: fail, rand or zero",
    },
    "Testing": {
        "test_period": "also test after so many batches; for --job=time, the batches to time",
        "average_test_period": "batches between reports on the averaged model",
        "test_pass": "the first saved pass to test",
        "model_list": "a file that names the models to test, one on each line",
        "test_wait": "1 waits for each pass to be saved, as beside a running training",
        "predict_output_dir": "write the outputs to rank-00000 in this folder",
        "checkgrad_eps": "the share by which --job=checkgrad changes the cost",
        "feed_data": "--job=time reads a fresh batch each time",
    },
    "Logging": {
        "log_period": "batches between progress lines",
        "dot_period": "batches between dots; 0 for none",
        "show_parameter_stats_period": "batches between reports on values and gradients",
        "show_layer_stat": "report each layer's output in each batch",
        "log_clipping": "report when a parameter's gradient is clipped",
        "log_error_clipping": "report when the gradient of a layer's output is clipped",
    },
    "Clusters": {
        "local": "false trains through parameter servers, or by all-reduce under mpirun",
        "pservers": "the servers' hosts, separated by commas",
        "port": "their first port",
        "ports_num": "ports for dense parameters",
        "ports_num_for_sparse": "ports for sparse tables",
        "num_gradient_servers": "the number of trainers",
        "trainer_id": "this trainer's number, from 0",
        "start_pserver": "run a server inside this process",
        "insecure": "let that server listen on --nics beyond loopback without TLS",
        "loadsave_parameters_in_pserver": "the servers load and save sparse tables themselves",
        "distribute_test": "also report the tests of all trainers as one",
    },
}
_SEEN_BY_CONFIGS = ("local", "parallel_nn", "trainer_id", "use_gpu", "use_mkldnn", "with_cost")
_CHOICES = {
    "job": ("train", "test", "checkgrad", "time"),
    "load_missing_parameter_strategy": ("fail", "rand", "zero"),
}
_LEAST = {
    "average_test_period": 0,
    "dot_period": 0,
    "log_period": 1,
    "num_passes": 0,
    "saving_period": 1,
    "saving_period_by_batches": 0,
    "show_parameter_stats_period": 0,
    "start_pass": 0,
    "test_period": 0,
}


class Flags:
    """The process's flags as attributes: given, or from `PADDLE_INIT_*`, or else the default."""

    @classmethod
    def parse(cls, arguments: Iterable[str]) -> "Flags":
        """Set the flags of a command line for this process, and return all."""
        given = _flag_syntax.split(arguments, _flags.TYPES)
        try:
            for name, text in given.items():
                _check(name, _flags.parse(name, f"--{name}", text))
            _flags.assign(given)
        except ArgumentValueError as error:
            raise ArgumentValueError(str(error).removeprefix("init: ")) from None
        for name in filter(given.get, ("feat_file", "predict_file")):
            log.warning(
                f"--{name} names a file that no config writes; --predict_output_dir writes outputs"
            )
        flags = cls()
        for name in [*_CHOICES, *_LEAST]:  # the environment may have set them
            _check(name, getattr(flags, name))
        return flags

    def config_arguments(self) -> str:
        """Return `config_args`, after the flags that a config may ask `get_config_arg` for."""
        flags = [f"{name}={int(getattr(self, name))}" for name in _SEEN_BY_CONFIGS]
        return ",".join([*flags, self.config_args])

    def __getattr__(self, name: str) -> Any:
        if name not in _flags.TYPES:
            raise AttributeError(f"there is no flag {name!r}")
        return _flags.get(name)


def _check(name: str, value: Any) -> None:
    if name in _CHOICES and value not in _CHOICES[name]:
        accepted = f"one of {', '.join(_CHOICES[name])}"
    elif name in _LEAST and value < _LEAST[name]:
        accepted = f"at least {_LEAST[name]}"
    elif name == "checkgrad_eps" and not 0 < value < 1:
        accepted = "between 0 and 1"
    else:
        return
    raise ArgumentValueError(f"--{name} is {value!r}, but must be {accepted}")


def help_text() -> str:
    """List the flags with their defaults."""
    lines = []
    for title, flags in _HELP.items():
        lines += ["", f"{title}:"]
        for name, meaning in flags.items():
            default = _flags.default(name)
            flag = f"  --{name}={str(default).lower() or '...'}"
            first, *rest = textwrap.wrap(meaning, 62)
            lines += [f"{flag:36}{first}"] if len(flag) < 35 else [flag, " " * 36 + first]
            lines += [" " * 36 + line for line in rest]
    others = " ".join(sorted(set(_flags.TYPES).difference(*_HELP.values())))
    lines += ["", "Also accepted; they tune a cluster or a GPU, or have no effect:"]
    return "\n".join(lines + [f"  {line}" for line in textwrap.wrap(others, 96)])
