"""The hosts of a job, and the settings file that lists them."""

import contextlib
import ipaddress
import re
import runpy
from dataclasses import dataclass
from typing import Any

from sampan._errors import ArgumentValueError

# Never ask for a password, and notice a host that has gone.
LOGIN_SECONDS = 30
_SSH_OPTIONS = ("BatchMode=yes", f"ConnectTimeout={LOGIN_SECONDS}", "ServerAliveInterval=15")
# Neither a user nor a name may start with a dash, which ssh would take for an option.
_HOST = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?(?:(?P<name>\w[\w.-]*)|\[(?P<ipv6>[0-9a-fA-F:.]+)\])"
    r"(?::(?P<port>[0-9]{1,5}))?",
    re.ASCII,
)
# A settings file's names, with the option that each gives and its default.
_SETTINGS = {
    "ROOT_DIR": ("root_dir", None),
    "PADDLE_NIC": ("nics", None),
    "PADDLE_PORT": ("port", 7164),
    "PADDLE_PORTS_NUM": ("ports_num", 2),
    "PADDLE_PORTS_NUM_FOR_SPARSE": ("ports_num_for_sparse", 2),
}


@dataclass(frozen=True)
class Host:
    """A machine that ssh reaches."""

    name: str
    user: str | None = None
    port: int | None = None

    @staticmethod
    def parse(text: str) -> "Host":
        """Read `[user@]host[:ssh port]`."""
        match = _HOST.fullmatch(text.strip())
        port = int(match["port"]) if match and match["port"] else None
        if match is None or not (port is None or 0 < port < 65536):
            raise ArgumentValueError(f"the host {text!r} is not of the form [user@]host[:ssh port]")
        return Host(match["name"] or match["ipv6"], match["user"], port)

    def is_loopback(self) -> bool:
        """Tell whether the name itself says that the host is this machine."""
        with contextlib.suppress(ValueError):
            return self.name == "localhost" or ipaddress.ip_address(self.name).is_loopback
        return False

    def ssh_options(self) -> list[str]:
        """Return what ssh needs besides the name."""
        user = ["-l", self.user] if self.user else []
        port = ["-p", str(self.port)] if self.port else []
        return [*(word for option in _SSH_OPTIONS for word in ("-o", option)), *user, *port]


def parse_hosts(text: str) -> list[Host]:
    """Read a list with commas or white space between the hosts."""
    hosts = [Host.parse(word) for word in text.replace(",", " ").split()]
    if not hosts:
        raise ArgumentValueError("the list of hosts is empty")
    return hosts


def read_settings(path: str) -> dict[str, str]:
    """Run a classic `conf.py`, and return the options that it stands for, as text."""
    try:
        names: dict[str, Any] = runpy.run_path(path)
    except OSError:
        raise
    except Exception as error:
        raise ArgumentValueError(
            f"the settings file {path!r} is not a Python file that runs: "
            f"{type(error).__name__}: {error}"
        ) from error
    hosts = names.get("HOSTS")
    hosts = [hosts] if isinstance(hosts, str) else hosts
    if not isinstance(hosts, list | tuple) or not all(isinstance(host, str) for host in hosts):
        raise ArgumentValueError(
            f"the settings file {path!r} must set HOSTS to a list such as ['me@node1', 'me@node2']"
        )
    options = {"hosts": ",".join(hosts)}
    if "PADDLE_NIC" not in names and not all(Host.parse(host).is_loopback() for host in hosts):
        options["nics"] = "eth0"
    for name, (option, default) in _SETTINGS.items():
        if (value := names.get(name, default)) not in (None, ""):
            options[option] = str(value)
    if names.get("LD_LIBRARY_PATH"):
        options["env"] = f"LD_LIBRARY_PATH={names['LD_LIBRARY_PATH']}"
    return options
