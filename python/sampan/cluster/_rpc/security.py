"""Where servers listen, and the certificates with which both sides prove who they are."""

import contextlib
import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass

from sampan._base.extras import require
from sampan._errors import ArgumentValueError
from sampan.cluster._rpc.message import DEFAULT_LIMIT

_TLS_FILES = {
    "cert": "this process's certificate",
    "key": "its private key",
    "ca": "the authority that signs the job's certificates",
}


@dataclass(frozen=True, repr=False)
class Tls:
    """Mutual TLS, for both ends of a connection. Each trusts only the job's authority."""

    client: ssl.SSLContext
    server: ssl.SSLContext

    @staticmethod
    def find(
        cert: str | None = None, key: str | None = None, ca: str | None = None
    ) -> "Tls | None":
        """Read the files named, or else those that `SAMPAN_TLS_CERT`, `_KEY` and `_CA` name."""
        paths = {
            name: given or os.environ.get(f"SAMPAN_TLS_{name.upper()}", "")
            for name, given in zip(_TLS_FILES, (cert, key, ca), strict=True)
        }
        if not any(paths.values()):
            return None
        for name, path in paths.items():
            if not path:
                raise ArgumentValueError(
                    f"mutual TLS needs three files, but {_TLS_FILES[name]} is not given; name it "
                    f"with SAMPAN_TLS_{name.upper()}, or a server's --tls-{name}"
                )
        for path in paths.values():
            with open(path, "rb"):  # the errors of ssl do not name the file
                pass
        client, server = (
            _context(side, paths) for side in (ssl.PROTOCOL_TLS_CLIENT, ssl.PROTOCOL_TLS_SERVER)
        )
        server.num_tickets = 0  # every connection shows its certificate
        return Tls(client, server)


def _context(side: int, paths: dict[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.verify_mode = ssl.CERT_REQUIRED
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_verify_locations(paths["ca"])
    except ssl.SSLError:
        raise ArgumentValueError(f"{paths['ca']} holds no certificate in PEM form") from None
    try:
        context.load_cert_chain(paths["cert"], paths["key"], password=b"")
    except ssl.SSLError:
        raise ArgumentValueError(
            f"{paths['cert']} and {paths['key']} must be a certificate and its own key, in PEM "
            "form and without a password"
        ) from None
    return context


def client_context(ca: str | None) -> ssl.SSLContext:
    """Return a context that checks a cluster's service against an authority, or the system's."""
    context = ssl.create_default_context(cafile=ca)
    # Python 3.13 demands extensions that many clusters' authorities lack, and that Kubernetes
    # does not. Signatures, dates and names are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


@dataclass(frozen=True)
class Listening:
    """How a server may be reached. `choose` applies the policy."""

    hosts: tuple[str, ...] = ("127.0.0.1",)
    tls: Tls | None = None
    max_message_bytes: int = DEFAULT_LIMIT

    @staticmethod
    def choose(
        listen: str | None = None,
        nics: str | None = None,
        insecure: bool = False,
        tls: Tls | None = None,
        max_message_bytes: int = DEFAULT_LIMIT,
    ) -> "Listening":
        """Listen on loopback unless told otherwise; beyond it, only with TLS or with consent."""
        if listen and nics:
            raise ArgumentValueError("--listen and --nics both say where to listen; give one")
        named = [_interface_address(name) for name in _items(nics)]
        named += [host_address(name) for name in _items(listen)]
        hosts = tuple(dict.fromkeys(named)) or ("127.0.0.1",)
        exposed = [host for host in hosts if not ipaddress.ip_address(host).is_loopback]
        if exposed and tls is None and not insecure:
            option = f"--nics={nics}" if nics else f"--listen={listen}"
            raise ArgumentValueError(
                f"{option} goes beyond loopback, so anyone who can reach {exposed[0]} could read "
                "and change the job's data; name certificates with SAMPAN_TLS_CERT, SAMPAN_TLS_KEY "
                "and SAMPAN_TLS_CA, or give --insecure on a network that you trust"
            )
        return Listening(hosts, tls, max_message_bytes)

    def advertised_host(self) -> str:
        """Return the address that other processes should dial."""
        host = self.hosts[0]
        if ipaddress.ip_address(host).is_unspecified:
            host = socket.gethostname()
            with contextlib.suppress(ArgumentValueError):  # other machines may know the name
                return host_address(host)
        return host


def join_address(host: str, port: int) -> str:
    """Return `host:port`, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host and not host.startswith("[") else f"{host}:{port}"


def _items(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def host_address(name: str) -> str:
    """Return a host's IPv4 address if it has one, or else its IPv6 address."""
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(name.strip("[]")))
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ArgumentValueError(f"the host {name!r} has no address: {error}") from None
    return _preferred([str(address[0]) for *_, address in found])


def _interface_address(name: str) -> str:
    interfaces = require("psutil", "cluster", "--nics").net_if_addrs()
    if name not in interfaces:
        raise ArgumentValueError(
            f"--nics names {name!r}, but this machine's interfaces are {', '.join(interfaces)}"
        )
    usable = [
        one.address
        for one in interfaces[name]
        # A link-local address ends in %interface, which means nothing on another machine.
        if one.family in (socket.AF_INET, socket.AF_INET6) and "%" not in one.address
    ]
    if not usable:
        raise ArgumentValueError(
            f"--nics names {name!r}, which has no address that others can dial"
        )
    return _preferred(usable)


def _preferred(addresses: list[str]) -> str:
    return min(addresses, key=lambda address: ipaddress.ip_address(address).version)
