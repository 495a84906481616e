"""The words of Sampan 0.1.0, which the vocabularies in its demo's models are made of."""

import unicodedata

import regex

from sampan._base import unicode

_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u312f\u31f0-\u31ff\u3400-\u9fff"
    r"\uf900-\ufaff\U00020000-\U0003ffff"
)
_INVISIBLE = regex.compile(
    r"\x1b\[[0-9;]*m|[\0-\x08\x0e-\x1b\x7f\xad\u200e\u200f\u202a-\u202e\u2060\ufe0f\ufeff]"
)
_LETTER = rf"[[\p{{L}}\p{{N}}_]--[{_UNSPACED}]]"
_TOKEN = regex.compile(
    rf"{_LETTER}(?:{_LETTER}|\p{{M}}|['\u200c\u200d](?={_LETTER}))*|\p{{RI}}{{2}}"
    r"|[^\s\u200b-\u200d](?:[\p{M}\p{Emoji_Modifier}]|\u200d[^\s\p{L}\p{N}_])*",
    regex.VERSION1,
)


def words(text: str) -> list[str]:
    """Split a text into lower-case words."""
    text = unicode.normalize("NFKC", _INVISIBLE.sub("", text)).replace("\u2019", "'")
    tokens = _TOKEN.findall(text.lower())
    return [token for token in tokens if len(token) > 1 or unicodedata.category(token)[0] != "P"]
