"""What the tools share as commands."""

import sys
from collections.abc import Callable, Sequence

from sampan._errors import Error
from sampan._graph.display import printable


def run(main: Callable[[Sequence[str]], None]) -> None:
    """Call a tool with the command line. A user's mistake becomes one line and the status 1."""
    try:
        main(sys.argv[1:])
    except (Error, OSError) as error:
        sys.exit(f"error: {printable(error)}")
