"""What a process holds, and whether that grows from pass to pass of a long run."""

import gc
import os
import sys
import threading

import numpy as np
import pytest

from sampan import _core

measurable = pytest.mark.skipif(
    sys.platform != "linux" or "san" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's account of memory, without a sanitizer's own",
)


def resident(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))


def usage(*objects):
    """Return what must not change at all, and what may wander a little."""
    gc.collect()
    with open("/proc/self/statm") as statm:
        resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    exact = {
        "threads": threading.active_count(),
        "open files": len(os.listdir("/proc/self/fd")),
        "references": sum(map(sys.getrefcount, objects)),
        "engine bytes": _core.memory_statistics()["live_bytes"],
    }
    return exact, np.array([sys.getallocatedblocks(), sys.getrefcount(None), resident])


def assert_no_growth(usages, spare_bytes=0):
    (settled, early), (final, late) = usages[2], usages[-1]
    print(f"after pass 3: {settled} {early}\nafter pass {len(usages)}: {final} {late}")
    assert abs(final.pop("engine bytes") - settled.pop("engine bytes")) <= spare_bytes
    assert final == settled
    blocks, references, resident = late - early
    assert max(blocks, references) < 500  # one for each batch would be at least 700
    assert resident < 2**23 or "san" in os.environ.get("LD_PRELOAD", "")
