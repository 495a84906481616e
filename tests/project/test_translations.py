"""Each Chinese page keeps in step with its English original."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SUFFIX = ".zh-CN.md"
TRANSLATED = [
    "README",
    "docs/concepts",
    "docs/from-pytorch",
    "docs/index",
    "docs/install",
    "docs/migrating",
    "docs/pretrained",
    "docs/quickstart",
    "docs/start",
    "docs/tasks",
]

BLOCK = re.compile(r"^```.*?^```$|^<!--.*?-->$", re.DOTALL | re.MULTILINE)
# A comment after `print` is the output, which is the same in every language.
COMMENT = re.compile(r"^(?!print\()(.*?\S) +# .*", re.MULTILINE)
CODE = re.compile(r"`[^`]+`")
TARGET = re.compile(r"\]\(([^)]+)\)")
# Chinese counts in tens of thousands, so millions have other digits.
NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?![.,]?\d|\s+million|\s*万)")


def read(path):
    return path.read_text(encoding="utf-8")


def sections(text):
    """Return the prose of each section, from its heading on, and its blocks of code."""
    blocks = iter(BLOCK.findall(text))
    parts = re.split(r"\n(?=#+ )", BLOCK.sub("\0", text))
    return [(prose, [next(blocks) for _ in range(prose.count("\0"))]) for prose in parts]


def destination(page, target):
    """Return a link's page in English, and for a translated page the number of the section."""
    name, _, anchor = target.partition("#")
    path = (page.parent / name).resolve() if name else page
    stem = path.relative_to(ROOT).as_posix().removesuffix(SUFFIX).removesuffix(".md")
    if stem not in TRANSLATED:
        return stem, anchor, True
    headings = [prose.split("\n")[0].lstrip("# ") for prose, _ in sections(read(path))]
    anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
    same_language = path.name.endswith(SUFFIX) == page.name.endswith(SUFFIX)
    return stem, anchors.index(anchor) if anchor else 0, same_language


def layout(paragraph):
    """Return a heading's level, and the number of a table's rows or of a list's items."""
    return re.match("#*", paragraph)[0], len(re.findall(r"^(?:\||- )", paragraph, re.MULTILINE))


def outline(page, text):
    """Return all that the translation of each section must keep."""
    return [
        {
            "layout": [layout(paragraph) for paragraph in prose.strip().split("\n\n")],
            "code": [COMMENT.sub(r"\1", block) for block in blocks],
            "names": {" ".join(name.split()) for name in CODE.findall(prose)},
            "numbers": set(NUMBER.findall(TARGET.sub("", CODE.sub(" ", prose)))),
            "links": {destination(page, target) for target in TARGET.findall(prose)},
        }
        for prose, blocks in sections(text)
    ]


def test_exactly_these_pages_are_translated_and_in_the_menu():
    found = [*ROOT.glob(f"*{SUFFIX}"), *(ROOT / "docs").rglob(f"*{SUFFIX}")]
    assert sorted(found) == sorted(ROOT / (name + SUFFIX) for name in TRANSLATED)
    listed = re.findall(rf"(\S+){SUFFIX}$", read(ROOT / "mkdocs.yml"), re.MULTILINE)
    assert sorted(["README", *(f"docs/{name}" for name in listed)]) == TRANSLATED


@pytest.mark.parametrize("name", TRANSLATED)
def test_a_translation_keeps_in_step(name):
    english, chinese = ROOT / f"{name}.md", ROOT / (name + SUFFIX)
    assert f"\n[中文]({chinese.name})\n" in read(english)
    expected, found = outline(english, read(english)), outline(chinese, read(chinese))
    for (prose, _), one, other in zip(sections(read(english)), expected, found, strict=False):
        assert other == one, f"{chinese.name} differs under {prose.splitlines()[0]!r}"
    assert len(found) == len(expected)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("## Two", "### Two"),
        ("More.", "More.\n\n## Three"),
        ("More.", "More.\n\nA new paragraph."),
        ("| row |", "| row |\n| row |"),
        ("x = 1", "x = 2"),
        ("# 1", "# 2"),
        ("`fit`", "`train`"),
        ("2.5", "2.6"),
        ("#words", "#sequences"),
        ("concepts.md#words", "concepts.zh-CN.md#术语"),
        ("#costs", "#schedules"),
    ],
)
def test_a_change_to_one_language_is_noticed(old, new):
    page = ROOT / "docs" / "start.md"
    text = (
        "# One\n\n`fit` takes 2.5 s: see [a](concepts.md#words) and [b](training.md#costs).\n\n"
        "```python\nx = 1  # a note\nprint(x)  # 1\n```\n\n## Two\n\n| row |\n\nMore.\n"
    )
    assert outline(page, text.replace("note", "注").replace("More", "更多")) == outline(page, text)
    assert outline(page, text.replace(old, new)) != outline(page, text)
