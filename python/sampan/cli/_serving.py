"""The options of the commands that listen on the network."""

import argparse
from typing import TYPE_CHECKING

from sampan.cli._options import at_least

if TYPE_CHECKING:
    from sampan.cluster._rpc.security import Listening

_TRUE, _FALSE = ("1", "t", "true", "y", "yes"), ("0", "f", "false", "n", "no")


def spellings(name: str) -> list[str]:
    """Return an option as it may be typed: with hyphens or underscores, and one dash or two."""
    forms = dict.fromkeys([name, name.replace("_", "-"), name.replace("-", "_")])
    return [dashes + form for dashes in ("--", "-") for form in forms]


def truth(text: str) -> bool:
    """Read the value of a switch, as in `--insecure=true`."""
    if text.lower() not in _TRUE + _FALSE:
        raise argparse.ArgumentTypeError(f"expected true or false, got {text!r}")
    return text.lower() in _TRUE


def add_option(parser: argparse._ActionsContainer, name: str, **settings: object) -> None:
    """Add an option in all its spellings, of which the help shows one."""
    shown, *others = spellings(name)
    action = parser.add_argument(shown, **settings)  # type: ignore[arg-type]
    hidden = {"dest": action.dest, "help": argparse.SUPPRESS, "default": argparse.SUPPRESS}
    parser.add_argument(*others, **(settings | hidden))  # type: ignore[arg-type]


def add_listening_options(parser: argparse.ArgumentParser) -> None:
    """Declare what `listening` reads."""
    group = parser.add_argument_group("who may connect")
    add_option(group, "listen", metavar="HOSTS", help="addresses to listen on (default 127.0.0.1)")
    add_option(group, "nics", help="interfaces to listen on, in place of --listen")
    add_option(group, "tls-cert", metavar="FILE", help="this server's certificate, in PEM form")
    add_option(group, "tls-key", metavar="FILE", help="its private key")
    add_option(
        group, "tls-ca", metavar="FILE", help="the authority that signs clients' certificates"
    )
    text = "listen beyond loopback without TLS"
    add_option(group, "insecure", type=truth, nargs="?", const=True, metavar="BOOL", help=text)
    add_option(
        group,
        "max-message-mb",
        type=at_least(1),
        default=2048,
        metavar="N",
        help="the largest request, in MiB (default %(default)s)",
    )


def listening(options: argparse.Namespace) -> "Listening":
    """Apply the policy to the options. Raises ArgumentValueError for what is unsafe."""
    from sampan.cluster._rpc.security import Listening, Tls

    tls = Tls.find(options.tls_cert, options.tls_key, options.tls_ca)
    limit = options.max_message_mb << 20
    return Listening.choose(options.listen, options.nics, bool(options.insecure), tls, limit)
