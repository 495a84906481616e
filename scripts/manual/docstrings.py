"""Keeps Markdown from reading a docstring's formulas as links, tags or emphasis."""

import re

import griffe

# Code in backticks, or a whole paragraph that is indented, is left as it is.
CODE_OR_MARK = re.compile(r"`[^`]*`|\n\n(?: {4}.*\n?)+|(?P<mark>[\[*<]|__)")


def escaped(match):
    return "".join(f"&#{ord(c)};" for c in match["mark"]) if match["mark"] else match[0]


class PlainFormulas(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = CODE_OR_MARK.sub(escaped, obj.docstring.value)
