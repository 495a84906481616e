"""A network's description as a file."""

from collections.abc import Sequence

from sampan._base import files
from sampan.layer import Layer
from sampan.topology import Topology

__all__ = ["dump_v2_config"]


def dump_v2_config(
    topology: Layer | Sequence[Layer], save_path: files.Path, binary: bool = False
) -> None:
    """Write what some output layers need: as text, or in the form that the C library loads."""
    model = Topology(topology).proto()
    with files.replacing(files.path_name("dump_v2_config", save_path)) as stream:
        text = f"{model}\n".encode(errors="surrogateescape")
        stream.write(model.SerializeToString() if binary else text)
