"""`init`, and the process-wide settings that it keeps."""

import contextlib
import difflib
import itertools
import os
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from sampan import _core
from sampan._errors import ArgumentAssertionError, ArgumentValueError
from sampan._runtime import gpu

_ENVIRONMENT_PREFIX = "PADDLE_INIT_"

# The flags of the classic command line, by type. Most steer only that command or a cluster.
_NAMES_BY_TYPE = {
    bool: """
        allow_only_one_model_on_one_gpu check_sparse_distribution_in_pserver distribute_test
        feed_data insecure loadsave_parameters_in_pserver local log_barrier_abstract
        log_barrier_show_log log_clipping log_error_clipping logtostderr parallel_nn
        prev_batch_state rnn_use_batch save_only_one show_check_sparse_distribution_log
        show_layer_stat small_messages start_pserver test_all_data_in_one_period
        thread_local_rand_use_global_seed use_gpu use_mkldnn use_old_updater version with_cost""",
    int: """
        async_count average_test_period beam_size check_sparse_distribution_batches
        cudnn_conv_workspace_limit_in_mb dot_period enable_grad_share enable_parallel_vector gpu_id
        grad_share_block_num log_barrier_lowest_nodes log_period log_period_server minloglevel
        num_gradient_servers num_passes parameter_block_size parameter_block_size_for_sparse port
        ports_num ports_num_for_sparse pserver_num_threads saving_period saving_period_by_batches
        seed show_parameter_stats_period sock_recv_buf_size sock_send_buf_size start_pass test_pass
        test_period test_wait threads trainer_count trainer_id v""",
    float: """
        async_lagged_ratio_default async_lagged_ratio_min check_sparse_distribution_ratio
        check_sparse_distribution_unbalance_degree checkgrad_eps memory_threshold_on_load_data""",
    str: """
        comment config config_args cuda_dir cudnn_dir diy_beam_search_prob_so feat_file
        init_model_path job lapack_dir load_missing_parameter_strategy log_dir model_list nics
        precision predict_file predict_output_dir pservers rdma_tcp save_dir warpctc_dir""",
}
TYPES = {name: kind for kind, names in _NAMES_BY_TYPE.items() for name in names.split()}
_TYPE_WORDS = {bool: "true or false", int: "an integer", float: "a number"}
_TRUTHS = dict.fromkeys(["1", "t", "true", "y", "yes"], True) | dict.fromkeys(
    ["0", "f", "false", "n", "no"], False
)
_RANGES = {
    "gpu_id": (0, 2**31 - 1),
    "num_gradient_servers": (1, 2**31 - 1),
    "port": (0, 65535),
    "ports_num": (0, 65535),
    "ports_num_for_sparse": (0, 65535),
    "threads": (0, _core.max_threads),
    "trainer_count": (1, 2**31 - 1),
    "trainer_id": (0, 2**31 - 1),
}
# Any other flag is false, zero or empty unless it is set.
_DEFAULTS = {
    "allow_only_one_model_on_one_gpu": True,
    "async_lagged_ratio_default": 1.5,
    "async_lagged_ratio_min": 1.0,
    "beam_size": 1,
    "check_sparse_distribution_batches": 100,
    "check_sparse_distribution_ratio": 0.6,
    "check_sparse_distribution_unbalance_degree": 2.0,
    "checkgrad_eps": 1e-05,
    "cudnn_conv_workspace_limit_in_mb": 4096,
    "dot_period": 1,
    "job": "train",
    "load_missing_parameter_strategy": "fail",
    "local": True,
    "log_barrier_abstract": True,
    "log_barrier_lowest_nodes": 5,
    "log_period": 100,
    "log_period_server": 500,
    "memory_threshold_on_load_data": 1.0,
    "num_gradient_servers": 1,
    "num_passes": 100,
    "port": 20134,
    "ports_num": 1,
    "precision": "float32",
    "pserver_num_threads": 1,
    "pservers": "127.0.0.1",
    "rdma_tcp": "tcp",
    "saving_period": 1,
    "seed": 1,
    "sock_recv_buf_size": 40 << 20,
    "sock_send_buf_size": 40 << 20,
    "test_pass": -1,
    "trainer_count": 1,
    "with_cost": True,
}

# Flags that cannot be switched on, with the way out.
_REFUSED = {
    "diy_beam_search_prob_so": "Sampan loads no scoring libraries; rescore the results in Python",
}

# Flags that `init` refuses, since SGD and infer would not follow them, with what does their job.
_COMMAND_ONLY = {
    "beam_size": "give it to layer.beam_search",
    "init_model_path": "give the trainer Parameters.load(path)",
    "num_passes": "give it to SGD.train",
    "save_dir": "give SGD.train a checkpoint_dir, or call Parameters.save",
    "start_pass": "give SGD.train a checkpoint_dir to resume from",
}
_SERVERS_FOLDERS = ("init_model_path", "save_dir")

_given: dict[str, float | str] = {}  # by keyword or on the command line
_seed = 1
_inferences = itertools.count()
_own_seed: ContextVar[int | None] = ContextVar("own_seed", default=None)


def init(**kwargs: object) -> None:
    """Set process-wide options. The call is optional, and may be repeated.

    `seed` (default 1; 0 takes it from the clock) decides initial values, dropout and sampling.
    `threads` is the number of threads that compute (0 means `SAMPAN_NUM_THREADS`, or else every
    core). With `use_gpu=True`, inference and the trainers made afterwards run on `trainer_count`
    GPUs, from `gpu_id` on, where `precision="tf32"` or `"bfloat16"` puts matmuls and convolutions
    on tensor cores. With `prev_batch_state=True`, those trainers carry recurrent state from
    batch to batch. The other classic flags, and `trainer_count` on the CPU, are accepted
    and never change a result; `pservers`, `trainer_id` and their like steer `SGD(is_local=False)`.
    Those that are arguments here, such as `num_passes` and `save_dir`, are refused.
    A variable `PADDLE_INIT_<NAME>` gives a flag that no keyword does.
    """
    if "parallel_nn" in kwargs:
        raise ArgumentAssertionError("init: parallel_nn cannot be used with the v2 API")
    starts_servers = parse("start_pserver", "start_pserver", str(kwargs.get("start_pserver", 0)))
    for name, cure in _COMMAND_ONLY.items():
        if not kwargs.get(name) or (starts_servers and name in _SERVERS_FOLDERS):
            continue
        if parse(name, name, str(kwargs[name])) != default(name):
            raise ArgumentValueError(
                f"init: only `sampan train` and py_paddle's initPaddle take {name}; {cure}"
            )
    assign(kwargs)


def assign(values: Mapping[str, object]) -> dict[str, float | str]:
    """Check and keep flags, or raise and keep none. Return them with those of the environment."""
    global _seed, _inferences  # noqa: PLW0603
    given = {
        variable.removeprefix(_ENVIRONMENT_PREFIX).lower(): (f"the variable {variable}", text)
        for variable, text in os.environ.items()
        if variable.startswith(_ENVIRONMENT_PREFIX)
    }
    given.update({name: (name, str(value)) for name, value in values.items()})
    flags = {name: parse(name, source, text) for name, (source, text) in given.items()}
    if flags.get("use_gpu") and os.environ.get("_SAMPAN_CPU_ONLY"):  # set by `sampan run --cpu`
        flags["use_gpu"] = False

    if any(name in flags for name in gpu.FLAGS):
        settings: dict[str, Any] = {name: flags.get(name, get(name)) for name in gpu.FLAGS}
        if flags.get("precision", "float32") != "float32" and not settings["use_gpu"]:
            raise ArgumentValueError(
                f"init: precision is {flags['precision']!r}, which needs use_gpu=True. On the CPU, "
                "Model.with_precision shortens a model's weights"
            )
        gpu.choose(**settings)
    if "threads" in flags:
        _core.set_thread_count(int(flags["threads"]))
    if "seed" in flags:
        _seed = (int(flags["seed"]) or time.time_ns()) % 2**64
        _inferences = itertools.count()
    share = max(1, (os.cpu_count() or 1) // int(flags.get("trainer_count", 1)))
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, str(share))
    _given.update({name: flags[name] for name in values})
    return flags


def keep(values: Mapping[str, str]) -> None:
    """Check and keep flags, with none of their effects. For a process that runs no network."""
    _given.update({name: parse(name, name, text) for name, text in values.items()})


def get(name: str) -> Any:
    """Return a flag: as it was assigned, or else from the environment, or else its default."""
    if name in _given:
        return _given[name]
    if (variable := _variable_of(name)) is not None:
        return parse(name, f"the variable {variable}", os.environ[variable])
    return default(name)


def default(name: str) -> Any:
    """Return the value of a flag that is not set."""
    return _DEFAULTS.get(name, TYPES[name]())


def is_set(name: str) -> bool:
    """Tell whether a flag was assigned or is in the environment."""
    return name in _given or _variable_of(name) is not None


def _variable_of(name: str) -> str | None:
    spellings = (_ENVIRONMENT_PREFIX + name.upper(), _ENVIRONMENT_PREFIX + name)
    return next((variable for variable in spellings if variable in os.environ), None)


def parse(name: str, source: str, text: str) -> float | str:
    """Return the value that `text` gives a flag. Messages call the flag `source`."""
    if name not in TYPES:
        close = difflib.get_close_matches(name, TYPES, n=1)
        hint = f"did you mean {close[0]}?" if close else "the usual ones are seed and threads"
        raise ArgumentValueError(f"init: {source} is not a known flag; {hint}")
    kind = TYPES[name]
    try:
        value: float | str = _TRUTHS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise ArgumentValueError(
            f"init: {source} is {text!r}, but must be {_TYPE_WORDS[kind]}"
        ) from None
    if name in _RANGES:
        low, high = _RANGES[name]
        if not low <= int(value) <= high:
            raise ArgumentValueError(f"init: {source} is {text}, but must be from {low} to {high}")
    if name == "precision" and value not in gpu.PRECISIONS:
        accepted = ", ".join(gpu.PRECISIONS)
        raise ArgumentValueError(f"init: {source} is {text!r}, but must be one of {accepted}")
    if value and name in _REFUSED:
        raise ArgumentValueError(f"init: {source} is {text}, but {_REFUSED[name]}")
    return value


def seed() -> int:
    """Return the seed that `init` set, or that of an enclosing `seeded`."""
    own = _own_seed.get()
    return _seed if own is None else own


@contextlib.contextmanager
def seeded(own: int) -> Iterator[None]:
    """Use another seed inside the block, in this thread alone."""
    token = _own_seed.set(own)
    try:
        yield
    finally:
        _own_seed.reset(token)


def next_inference() -> int:
    """Count an inference since the seed was set, so that each samples afresh."""
    return next(_inferences) if _own_seed.get() is None else 0
