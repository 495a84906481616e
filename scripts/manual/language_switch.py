"""Gives each page the menu, the labels and the language switch of its own language.

NAME.zh-CN.md is the translation of NAME.md. From a page with no translation, the switch leads to
the Chinese home page.
"""

import re

from mkdocs.structure.nav import Navigation

SUFFIX = ".zh-CN.md"
# For readers of a checkout. The site has the switch in its header.
LINK_TO_TWIN = re.compile(r"^\[(?:中文|English)\]\(.*\)$", re.MULTILINE)


def is_chinese(page):
    return page.file.src_uri.endswith(SUFFIX)


def menu(nav, chinese):
    *english, translated = nav.items
    pages = [page for page in nav.pages if is_chinese(page) == chinese]
    return Navigation(translated.children if chinese else english, pages)


def on_nav(nav, **_):
    first = next(filter(is_chinese, nav.pages))
    first.previous_page.next_page = None
    first.previous_page = None


def on_page_markdown(markdown, **_):
    return LINK_TO_TWIN.sub("", markdown)


def on_page_context(context, page, config, nav):
    chinese = is_chinese(page)
    name = page.file.src_uri.removesuffix(SUFFIX).removesuffix(".md")
    urls = {other.file.src_uri: other.url for other in nav.pages}
    config.theme["language"] = "zh" if chinese else "en"
    config.extra["alternate"] = [
        {"name": "English", "lang": "en", "link": urls.get(f"{name}.md", page.url)},
        {"name": "中文", "lang": "zh", "link": urls.get(name + SUFFIX, urls["index" + SUFFIX])},
    ]
    context["nav"] = menu(nav, chinese)
    context["nav"].homepage = context["nav"].pages[0]
