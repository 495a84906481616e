"""The page, as one response that may load nothing else."""

import base64
import hashlib
import importlib.resources

from starlette.responses import HTMLResponse


def response() -> HTMLResponse:
    """Return the page. It is the same for every model, so it holds nobody's text."""
    html, style, script = (
        importlib.resources.files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    html = html.replace("<style></style>", f"<style>{style}</style>")
    html = html.replace('"module"></script>', f'"module">{script}</script>')
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
