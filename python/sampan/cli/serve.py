"""Serve a model or a pretrained encoder over HTTP, with a page on which to try it.

If SAMPAN_API_KEY is set, clients must send that key as a bearer token.
"""

import argparse
import os
import re

from sampan._base.extras import require
from sampan._errors import ArgumentValueError
from sampan._graph.display import printable
from sampan._model import PRECISIONS
from sampan._server.limits import Limits
from sampan.cli._options import at_least

__all__: list[str] = []

_LIMITS = {
    "body_mb": "the size of a request's body, in MiB",
    "inputs": "the inputs of a request",
    "characters": "the characters of a text",
    "steps": "the steps of a sequence, for a bare Model",
    "queue": "the requests that wait or run",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `sampan serve`."""
    parser.add_argument(
        "model",
        metavar="MODEL_OR_ENCODER",
        help="a model file, or an encoder's folder or name on the Hugging Face hub",
    )
    parser.add_argument(
        "--port", type=_port, default=8000, metavar="N", help="default 8000; 0 takes a free one"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", metavar="H", help="where to listen (default %(default)s)"
    )
    parser.add_argument(
        "--insecure",
        action="store_true",
        help="with no SAMPAN_API_KEY, listen beyond loopback and answer under any host name",
    )
    parser.add_argument("--name", help="what clients call the model (default: as it is given)")
    parser.add_argument(
        "--precision", choices=PRECISIONS, help="of the weights (default: as they were saved)"
    )
    limits = parser.add_argument_group("limits")
    for name, text in _LIMITS.items():
        limits.add_argument(
            f"--max-{name.replace('_', '-')}",
            dest=name,
            type=at_least(1),
            default=getattr(Limits(), name),
            metavar="N",
            help=f"{text} (default %(default)s)",
        )


def run(options: argparse.Namespace) -> None:
    """Load the model, and serve it until a signal comes."""
    for module in ("starlette", "uvicorn", "prometheus_client"):
        require(module, "serve", "the server")
    from sampan._server import listening, loading
    from sampan._server.access import Access
    from sampan._server.app import Service

    key, address = _key(), listening.Address.resolve(options.host, options.port)
    if not (address.is_loopback or key or options.insecure):
        raise ArgumentValueError(
            f"--host {options.host} goes beyond loopback, so anyone who can reach it could use the "
            "model; set SAMPAN_API_KEY to a secret, or give --insecure on a network that you trust"
        )
    access = Access(key, None if options.insecure else ("localhost", options.host.lower()))
    limits = Limits(**{name: getattr(options, name) for name in _LIMITS})
    name = options.name or options.model
    with address.bind() as listener:  # before the model, which may take minutes to download
        predictor, encoder = loading.load(options.model, options.precision)
        service = Service(name, predictor, encoder, access, limits)

        def announce(url: str) -> None:
            routes = ", ".join(f"POST {endpoint.path}" for endpoint in service.endpoints)
            print(f"Serving {printable(name)} ({predictor.kind}) at {url}")
            print(f"Try it in a browser there, or use {routes}. Ctrl-C stops it.", flush=True)

        listening.serve(service.app, listener, announce)


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, got {text!r}")
    return int(text)


def _key() -> str:
    """An empty key is most likely a secret that failed to load, so it must not mean no key."""
    if (key := os.environ.get("SAMPAN_API_KEY")) is None:
        return ""
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise ArgumentValueError(
            "SAMPAN_API_KEY must be printable ASCII with no spaces, and not empty; unset it to "
            "serve with no key"
        )
    return key.strip()
