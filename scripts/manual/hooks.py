"""Makes the site whole, while the pages' links stay valid in a checkout.

A link that leaves docs/ gets a page: the reference for a module of the package, a copy for
Markdown, and a listing for any other file or folder. MkDocs reports a link to nothing.
"""

import os
import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS, PACKAGE = ROOT / "docs", ROOT / "python" / "sampan"
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|(?<=\]\()(?P<path>[^)#:\s]+)(?=[)#])", re.DOTALL)
PICTURES = (".svg", ".png")
LANGUAGES = {".py": "python", ".c": "c", ".cc": "cpp", ".h": "cpp", ".sh": "sh"}
# The package's own page shows only what no module's does.
TOP_NAMES = ["Model", "Ragged", "init", "scope", "batch", "infer"]
ERRORS = ["Error", "ModelError", "DataError", "NumericError", "FormatError"]

origins = {}  # the file that each page stands for


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def address(path):
    """Return a file's place among the site's sources."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    if path.is_relative_to(PACKAGE):
        return f"reference/{module_name(path)}.md"
    ending = "" if path.suffix in (".md", *PICTURES) else ".md"
    return f"project/{path.relative_to(ROOT).as_posix()}{ending}"


def target(match, origin):
    path = match["path"] and Path(os.path.normpath(origin.parent / match["path"]))
    return path if path and path.exists() else None


def targets(origin):
    matches = CODE_OR_LINK.finditer(origin.read_text(encoding="utf-8"))
    return list(filter(None, (target(match, origin) for match in matches)))


def reference(path):
    name = module_name(path)
    options = {"heading_level": 2, "show_submodules": name in ("sampan.dataset", "sampan.reader")}
    if name == "sampan":
        options["members"] = TOP_NAMES + ERRORS
    if name == "sampan.tasks":
        options["inherited_members"] = True  # from private base classes, which have no page
    return f"# {name}\n\n::: {name}\n    options: {options}\n"


def listing(path):
    parts = [f"# {path.relative_to(ROOT)}"]
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file() and "__pycache__" not in file.parts:
            if file != path:
                parts.append(f"## {file.relative_to(path)}")
            language = LANGUAGES.get(file.suffix, "text")
            parts.append(f"````{language}\n{file.read_text(encoding='utf-8')}````")
    return "---\nsearch: {exclude: true}\n---\n" + "\n\n".join(parts)


def content(path):
    if path.suffix in (".md", *PICTURES):
        return path.read_bytes()
    return reference(path) if path.is_relative_to(PACKAGE) else listing(path)


def on_config(config):
    pages = next(entry["Reference"] for entry in config.nav if "Reference" in list(entry))
    pages.extend(address(path) for path in targets(DOCS / "reference.md"))


def on_files(files, config):
    origins.clear()
    origins.update({file.src_uri: DOCS / file.src_uri for file in files.documentation_pages()})
    pending = list(origins.values())
    seen = set()
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        if path.suffix == ".md":
            pending += targets(path)
        if not path.is_relative_to(DOCS):
            origins[address(path)] = path
            options = {"content": content(path), "inclusion": InclusionLevel.NOT_IN_NAV}
            files.append(File.generated(config, address(path), **options))


def on_page_markdown(markdown, page, **_):
    def moved(match):
        path = target(match, origins[page.file.src_uri])
        folder = posixpath.dirname(page.file.src_uri) or "."
        return posixpath.relpath(address(path), folder) if path else match[0]

    return CODE_OR_LINK.sub(moved, markdown)
