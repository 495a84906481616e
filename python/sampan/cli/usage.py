"""Do nothing. Classic scripts end with this command, which uploaded statistics."""


def main(arguments: list[str]) -> int:
    """Accept any arguments."""
    return 0
