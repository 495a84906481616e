"""Where servers listen, and the certificates with which both sides prove who they are."""

import fcntl
import ipaddress
import os
import socket
import ssl
import struct
from dataclasses import dataclass

from sampan._errors import ArgumentValueError, warn_once
from sampan.cluster._message import DEFAULT_LIMIT

_TLS_FILES = {
    "cert": "this process's certificate",
    "key": "its private key",
    "ca": "the authority that signs the job's certificates",
}
_GET_INTERFACE_ADDRESS = 0x8915  # SIOCGIFADDR


@dataclass(frozen=True, repr=False)
class Tls:
    """The PEM texts of mutual TLS."""

    cert: bytes
    key: bytes
    ca: bytes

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
        texts = {}
        for name, path in paths.items():
            with open(path, "rb") as file:
                texts[name] = file.read()
        _require_usable(paths)
        return Tls(**texts)


def _require_usable(paths: dict[str, str]) -> None:
    """Name a bad file now: gRPC would only fail to connect."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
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
        named += [_host_address(name) for name in _items(listen)]
        hosts = tuple(dict.fromkeys(named)) or ("127.0.0.1",)
        exposed = [host for host in hosts if not ipaddress.ip_address(host).is_loopback]
        if exposed and tls is None and not insecure:
            risk = f"anyone who can reach {exposed[0]} could read and change the job's data"
            if not nics:
                raise ArgumentValueError(
                    f"--listen={listen} goes beyond loopback, so {risk}; give --tls-cert, "
                    "--tls-key and --tls-ca, or --insecure on a network that you trust"
                )
            warn_once(
                f"--nics={nics} counts as --insecure: {risk}. Give --tls-cert, --tls-key and "
                "--tls-ca to require certificates"
            )
        return Listening(hosts, tls, max_message_bytes)

    def advertised_host(self) -> str:
        """Return the address that other processes should dial."""
        host = self.hosts[0]
        if ipaddress.ip_address(host).is_unspecified:
            return _host_address(socket.gethostname())
        return host


def join_address(host: str, port: int) -> str:
    """Return `host:port`, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host and not host.startswith("[") else f"{host}:{port}"


def _items(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def _host_address(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name.strip("[]")))
    except ValueError:
        pass
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError) as error:
        raise ArgumentValueError(f"the host {name!r} has no address: {error}") from None


def _interface_address(name: str) -> str:
    known = [interface for _, interface in socket.if_nameindex()]
    if name not in known:
        raise ArgumentValueError(
            f"--nics names {name!r}, but this machine's interfaces are {', '.join(known)}"
        )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            reply = fcntl.ioctl(probe, _GET_INTERFACE_ADDRESS, struct.pack("256s", name.encode()))
        except OSError:
            raise ArgumentValueError(f"--nics names {name!r}, which has no IPv4 address") from None
    return socket.inet_ntoa(reply[20:24])
