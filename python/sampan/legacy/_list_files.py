"""The list files that name a job's data or its models."""

from sampan._base.files import open_inflated, text_lines


def list_lines(path: str) -> list[str]:
    """Return a list file's lines without their ends. Empty ones count only if all are."""
    with open_inflated(path) as stream:
        lines = [line.removesuffix("\n") for line in text_lines(stream, path)]
    return [line for line in lines if line.strip()] or lines[:1]
