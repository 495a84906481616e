"""What the commands that run a user's config have in common."""

from collections.abc import Callable

from sampan.legacy import _user_code


def run_user_code(work: Callable[[], int | None]) -> int | None:
    """Call `work`. If the config or a provider fails, show their traceback and return 1."""
    try:
        return work()
    except Exception as error:
        if not _user_code.report(error):
            raise
        return 1
