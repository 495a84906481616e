"""Hold a share of a model's parameters, and update it with the gradients that trainers send.

It needs no model: the trainers bring theirs. It serves until it gets SIGINT or SIGTERM, or in fixed
mode, after SIGUSR1, until its trainers have finished. The other classic flags are accepted, and a
variable PADDLE_INIT_<FLAG> gives a flag that is left out.
"""

import argparse
import signal
import threading

from sampan import _core
from sampan._runtime import flags
from sampan.cli import _elastic_pserver, _serving
from sampan.cluster._pserver import server_settings
from sampan.cluster._pserver.server_group import server_timeout
from sampan.cluster._pserver.server_process import HostShards
from sampan.cluster._rpc.log import say

_FLAGS = {
    "port": "the first port",
    "ports_num": "the number of ports for dense parameters; each is a shard",
    "ports_num_for_sparse": "the number of ports for sparse tables, which follow the dense ones",
    "num_gradient_servers": "the number of trainer processes",
    "pserver_num_threads": "the threads that compute updates",
    "log_period_server": "the batches between log lines; 0 is none",
    "log_barrier_abstract": "name the trainers that the others wait for",
    "log_barrier_show_log": "name them even if they are hardly late",
    "log_barrier_lowest_nodes": "how many of them to name",
    "async_lagged_ratio_min": "a trainer's discard ratio must exceed this",
    "async_lagged_ratio_default": "the discard ratio that holds otherwise",
    "check_sparse_distribution_in_pserver": "stop training if the sparse load is uneven",
    "save_dir": "a folder in which trainers may have tables saved, besides the working one",
    "init_model_path": "likewise, for loading",
}
# Launchers give servers the trainers' flags. These would be refused, or be in the way.
_IGNORED = ("use_gpu", "gpu_id", "diy_beam_search_prob_so", "threads")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.allow_abbrev = False
    for name in [*_FLAGS, *sorted(flags.TYPES.keys() - _FLAGS.keys() - {"nics", "insecure"})]:
        text, is_switch = argparse.SUPPRESS, flags.TYPES[name] is bool
        if name in _FLAGS:
            default = flags.default(name)
            text = _FLAGS[name] + (f" (default {default})" if default else "")
        form = {"nargs": "?", "const": "true", "metavar": "BOOL"} if is_switch else {"metavar": "X"}
        _serving.add_option(parser, name, help=text, **form)
        if is_switch:
            negation = {"action": "store_const", "const": "false", "help": argparse.SUPPRESS}
            _serving.add_option(parser, f"no{name}", dest=name, **negation)
    _elastic_pserver.add_arguments(parser)
    _serving.add_listening_options(parser)


def run(options: argparse.Namespace) -> None:
    """Serve until a signal comes."""
    given = {name: getattr(options, name) for name in flags.TYPES if name not in _IGNORED}
    flags.keep({name: str(text) for name, text in given.items() if text is not None})
    if options.listen is None:
        options.nics = flags.get("nics")
    options.insecure = flags.get("insecure")
    _core.set_thread_count(server_settings.number("pserver_num_threads", 1, _core.max_threads))
    settings = server_settings.ServerSettings.from_flags()
    listening = _serving.listening(options)
    if _elastic_pserver.is_wanted(options):
        _elastic_pserver.run(options, settings, listening)
        return

    stopping, finishing, seconds = threading.Event(), threading.Event(), server_timeout()
    signal.signal(signal.SIGUSR1, lambda *_: finishing.set())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    shards = HostShards(settings, listening)
    say(f"serving on {', '.join(shards.addresses)}; trainers: {settings.trainers}")
    while not stopping.wait(0.5):  # a signal that reaches another thread does not end the wait
        if finishing.is_set():
            shards.outlast_trainers(seconds, stopping.is_set)
            break
    shards.stop()
