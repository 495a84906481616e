"""Print the network of a config file."""

from sampan.cli._classic import run_user_code
from sampan.legacy.utils import dump_config


def main(arguments: list[str]) -> int | None:
    """Run `paddle.utils.dump_config`."""
    return run_user_code(lambda: dump_config.main(arguments))
