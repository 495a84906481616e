"""The classic command line: `--k=v`, `-k=v`, `--k v`, and `--k` or `--nok` for a boolean."""

import difflib
from collections.abc import Iterable, Mapping

from sampan._errors import ArgumentValueError


def split(arguments: Iterable[str], types: Mapping[str, type]) -> dict[str, str]:
    """Return the text given for each flag; of two for one flag, the last."""
    given = {}
    words = iter(arguments)
    for word in words:
        if not word.strip() or word == "--":  # as scripts leave behind of an unset variable
            continue
        if not word.startswith("-"):
            raise ArgumentValueError(f"{word!r} is not a flag; write --name=value, without spaces")
        spelling, equals, text = word.removeprefix("-").removeprefix("-").partition("=")
        name = spelling.replace("-", "_")
        if name not in types and not equals and types.get(name.removeprefix("no")) is bool:
            name, text = name.removeprefix("no"), "false"
        elif name not in types:
            close = difflib.get_close_matches(name.lower(), types, n=1)
            hint = f"did you mean --{close[0]}?" if close else "--help lists them"
            raise ArgumentValueError(f"--{spelling} is not a known flag; {hint}")
        elif not equals:
            text = "true" if types[name] is bool else next(words, "--")
            if text.startswith("--"):
                raise ArgumentValueError(f"--{name} needs a value, as in --{name}=VALUE")
        given[name] = text
    return given


def asks_for_help(arguments: Iterable[str]) -> bool:
    """Tell whether one of the arguments is a spelling of `--help`."""
    return not {"--help", "-help", "-h", "--helpfull"}.isdisjoint(arguments)
