"""One file with a network and its values, in the classic layout that the C library loads."""

import os
import struct
from collections.abc import Sequence
from typing import IO

from sampan._base import files
from sampan._errors import ModelError, without_controls
from sampan._runtime.network import Network
from sampan.layer import Layer
from sampan.parameters import Parameters
from sampan.topology import Topology

__all__ = ["merge_v2_model"]


def merge_v2_model(
    net: Layer | Sequence[Layer],
    param_file: str | os.PathLike[str],
    output_file: str | os.PathLike[str],
) -> None:
    """Write a merged model, replacing any old file. New code can use `Model.save` instead.

    Args:
        net: The output layer, or a list of them.
        param_file: An archive, gzipped or not, or anything else that `Parameters.load` reads.
        output_file: Where to write.
    """
    topology = Topology(net)
    target = files.path_name("merge_v2_model", output_file)
    source = files.path_name("merge_v2_model", param_file)
    files.check_not_input(target, source)
    parameters = Parameters.load(source)
    with files.replacing(target) as stream:
        _write_merged(topology, parameters, stream)
    print("Generate ", without_controls(target), " success!")


def _write_merged(topology: Topology, parameters: Parameters, stream: IO[bytes]) -> None:
    description = topology.proto().SerializeToString()
    stream.write(struct.pack("<q", len(description)) + description)
    for config in parameters._match(Network(topology._description())):
        if config.name not in parameters:
            raise ModelError(
                f"the network needs the parameter {config.name!r}, but {parameters._contents()}. "
                "Automatic names count up with each layer made: build the network as it was built "
                "for training, inside `with sampan.scope():`"
            )
        parameters.serialize(config.name, stream)
