"""The Python code in the manual. Run this file to draw the diagram of each page that shows one."""

import contextlib
import os
import re
import tempfile
from pathlib import Path

import sampan

DOCS = Path(__file__).resolve().parents[2] / "docs"
BLOCK = re.compile(
    r"(?P<skipped>^<!-- not run: [^\n]+ -->\n)?^(?:```python|<!-- also run)\n"
    r"(?P<code>.*?)^(?:```|-->)$",
    re.DOTALL | re.MULTILINE,
)


def program(page):
    """Return the blocks that can run, each at its own lines, so that a traceback shows them."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if block["skipped"]:
            compile(block["code"], page, "exec")
        else:
            code += "\n" * (text.count("\n", 0, block.start("code")) - code.count("\n"))
            code += block["code"]
    return code


def run(page):
    """Run a page in an empty folder, and return its variables."""
    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        os.chdir(folder)
        with sampan.scope():
            exec(compile(program(page), page, "exec"), names)
    return names


def picture(page):
    """Return the path of the diagram of the page's `model`, if the page shows it."""
    name = f"pictures/{page.stem}.svg"
    return DOCS / name if name in page.read_text(encoding="utf-8") else None


if __name__ == "__main__":
    for page in filter(picture, sorted(DOCS.rglob("*.md"))):
        run(page)["model"].diagram(picture(page))
