"""Making mpirun, which takes only the names of hosts, log in with their users and ssh ports."""

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator

# Of Open MPI 4 and 5: the prefixes of the settings for ssh, and of the general ones.
_OPEN_MPI = {"OMPI_MCA_plm_rsh": "OMPI_MCA_orte", "PRTE_MCA_plm_ssh": "PRTE_MCA_prte"}
_MOST_SESSIONS = 1 << 16


@contextlib.contextmanager
def variables(logins: dict[str, list[str]]) -> Iterator[dict[str, str]]:
    """Give the variables with which mpirun uses these ssh options for these hosts."""
    if not logins:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="sampan-") as folder:
        with open(agent := os.path.join(folder, "ssh"), "w", encoding="utf-8") as file:
            file.write(_script(logins))
        os.chmod(agent, 0o700)
        settings = {"HYDRA_LAUNCHER_EXEC": agent}  # MPICH
        for ssh, general in _OPEN_MPI.items():
            settings |= {
                # The script is on this host alone, but the others' daemons insist on some agent.
                f"{ssh}_agent": f"{agent} : ssh",
                f"{ssh}_no_tree_spawn": "1",
                # Or mpirun would wait for ever for a daemon that failed to start.
                f"{general}_leave_session_attached": "1",
                f"{ssh}_num_concurrent": str(_MOST_SESSIONS),
            }
        yield settings


def _script(logins: dict[str, list[str]]) -> str:
    """Return a stand-in for ssh. The host is its first argument that is no option."""
    ssh = shlex.quote(shutil.which("ssh") or "ssh")  # mpirun changes the PATH
    lines = ["#!/bin/sh", "for word; do case $word in"]
    for name, options in logins.items():
        lines.append(f'{shlex.quote(name)}) exec {ssh} {shlex.join(options)} "$@";;')
    return "\n".join([*lines, "-*) ;;", "*) break;;", "esac; done", f'exec {ssh} "$@"', ""])
