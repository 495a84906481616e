"""The parameters that a user means by names and patterns."""

import fnmatch
from collections.abc import Iterable

from sampan._base.checks import check_type, wrong_type
from sampan._errors import ArgumentValueError
from sampan._runtime.network import Network

_NAMES_SHOWN = 12


def matching(who: str, names: str | Iterable[str], network: Network) -> set[str]:
    """Return the network's parameters that fit. Each name or pattern must fit at least one."""
    if not isinstance(names, Iterable):
        raise wrong_type(who, "names", names, "a parameter's name, or a list of names")
    known = [record["name"] for record in network.description["parameters"]]
    found = set()
    for name in [names] if isinstance(names, str) else names:
        check_type(who, "a name", name, str, "a string")
        fitting = [name] if name in known else fnmatch.filter(known, name)
        if not fitting:
            shown = ", ".join(known[:_NAMES_SHOWN]) + ", ..." * (len(known) > _NAMES_SHOWN)
            raise ArgumentValueError(f"{who}: no parameter fits {name!r}; the network has {shown}")
        found.update(fitting)
    return found
