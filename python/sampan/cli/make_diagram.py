"""Draw the network of a config file, as Graphviz source."""

from sampan.cli._classic import run_user_code
from sampan.legacy.utils import make_model_diagram


def main(arguments: list[str]) -> int | None:
    """Run `paddle.utils.make_model_diagram`."""
    return run_user_code(lambda: make_model_diagram.main(arguments))
