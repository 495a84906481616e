"""Print the version, and what this build can do."""

from pathlib import Path

from sampan import _core
from sampan._version import __version__


def main(arguments: list[str]) -> int:
    """Print the lines that classic scripts read."""
    features = {
        "with_avx": _core.backend_name().startswith("avx"),
        "with_gpu": Path(_core.__file__).with_name("libsampan_cuda.so").exists(),
        "with_mkl": False,
        "with_mkldnn": False,
        "with_double": _core.real_bytes == 8,
        "with_python": True,
        "with_rdma": False,
        "with_timer": True,
    }
    print(f"Sampan {__version__}, compiled with")
    for name, present in features.items():
        print(f"    {name}: {'ON' if present else 'OFF'}")
    return 0
