"""Choosing how a trainer that is not local trains."""

import importlib

from sampan._errors import ArgumentTypeError, ArgumentValueError
from sampan._runtime import flags
from sampan._step.strategy import Strategy, TrainingState
from sampan.cluster import _ranks

# Any of these says that the job has parameter servers.
_SERVER_FLAGS = ("pservers", "port", "ports_num", "ports_num_for_sparse", "start_pserver")


def connect(
    state: TrainingState, is_local: bool, pserver_spec: str | None = None, use_etcd: bool = True
) -> Strategy:
    """Return the strategy of the mode that the arguments, the flags and the launcher ask for."""
    if is_local:
        if pserver_spec:
            raise ArgumentValueError(
                "SGD: pserver_spec names servers, but is_local is true; pass is_local=False to "
                "train through them, or leave pserver_spec out"
            )
        _refuse_server_settings(state)
        return Strategy(state)
    if pserver_spec is not None and not isinstance(pserver_spec, str):
        raise ArgumentTypeError(
            f"SGD: pserver_spec is a {type(pserver_spec).__name__}, but must be a string of "
            "addresses, separated by commas"
        )
    if pserver_spec:
        return _connect("_elastic.strategy", state, pserver_spec, use_etcd)
    if _ranks.under_mpi() and not any(map(flags.is_set, _SERVER_FLAGS)):
        _refuse_server_settings(state)
        return _connect("_allreduce.strategy", state)
    return _connect("_pserver.fixed", state)


def _refuse_server_settings(state: TrainingState) -> None:
    if (count := state.settings.get("num_batches_per_send_parameter", 1)) != 1:
        setting = f"num_batches_per_send_parameter is {count:g}"
    elif flags.get("loadsave_parameters_in_pserver"):
        setting = "loadsave_parameters_in_pserver is set"
    else:
        return
    raise ArgumentValueError(f"{setting}, but this trainer has no parameter servers")


def _connect(mode: str, *arguments: object) -> Strategy:
    # Imported only now: each mode needs packages that the others do not.
    strategy: Strategy = importlib.import_module(f"sampan.cluster.{mode}").connect(*arguments)
    return strategy
