"""What the trainers of one `Parameters` share besides its values."""

from dataclasses import dataclass, field

from sampan import _core
from sampan._base.locks import UpdateLock
from sampan._step.strategy import Strategy


@dataclass
class SharedState:
    """Trainers write it, and the `Parameters` reads it to give out gradients and averages."""

    lock: UpdateLock = field(default_factory=UpdateLock)
    step: _core.TrainingStep | None = None  # during EndForwardBackward
    remote: Strategy | None = None  # of a trainer in a cluster
    # By parameter: the trainer that wrote it last, if that keeps an average.
    averagers: dict[str, Strategy | None] = field(default_factory=dict)
    updates: int = 0  # by all trainers
    # That count, when each checkpoint_dir was last used.
    updates_by_folder: dict[str, int] = field(default_factory=dict)
