"""Choosing how a trainer that is not local trains."""

import importlib

from sampan._base.checks import check_type
from sampan._runtime import flags, ranks
from sampan._step.strategy import Strategy, TrainingState, refuse_server_settings

# Any of these says that the job has parameter servers.
_SERVER_FLAGS = ("pservers", "port", "ports_num", "ports_num_for_sparse", "start_pserver")


def connect(
    state: TrainingState, pserver_spec: str | None = None, use_etcd: bool = True
) -> Strategy:
    """Return the strategy that the arguments, the flags and the launcher ask for."""
    if pserver_spec is not None:
        check_type("SGD", "pserver_spec", pserver_spec, str, "addresses, separated by commas")
    if pserver_spec:
        return _connect("_elastic.strategy", state, pserver_spec, use_etcd)
    if ranks.under_mpi() and not any(map(flags.is_set, _SERVER_FLAGS)):
        refuse_server_settings(state)
        return _connect("_allreduce.strategy", state)
    return _connect("_pserver.fixed", state)


def _connect(mode: str, *arguments: object) -> Strategy:
    # Imported only now: each mode needs packages that the others do not.
    strategy: Strategy = importlib.import_module(f"sampan.cluster.{mode}").connect(*arguments)
    return strategy
