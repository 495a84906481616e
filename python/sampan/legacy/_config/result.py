"""What `parse_config` returns."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from sampan._errors import ArgumentValueError
from sampan._graph.summary import with_version
from sampan.legacy._config import settings
from sampan.legacy._config.network import topology_of
from sampan.legacy._config.state import State
from sampan.optimizer import Optimizer
from sampan.topology import Topology


class OptimizationConfig:
    """The keys of `Settings`, as attributes."""

    batch_size: int | None

    def __init__(self, given: Mapping[str, Any]) -> None:
        vars(self).update({**settings.DEFAULTS, **given})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no setting {name!r}")

    def _set(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def __repr__(self) -> str:
        return "\n".join(f"{key}: {value!r}" for key, value in self._set().items())


class TrainerConfig:
    """A parsed config.

    Attributes:
        model_config: The network, with every layer and evaluator of the file.
        opt_config: The settings.
        data_config: The source of training data, or None.
        test_data_config: The source of test data, or None.
        config_files: The config's path, and those that it ran with `Import`.
        save_dir: Where models go. The flag of that name overrides it, as for the next two.
        init_model_path: The model to start from, or None.
        start_pass: The number of the first pass.
    """

    _OPTIONAL = ("data_config", "test_data_config", "init_model_path")
    _FIELDS = (*_OPTIONAL, "model_config", "opt_config", "save_dir", "start_pass", "config_files")

    def __init__(self, state: State) -> None:
        self._network = topology_of(state)
        self.model_config = self._network.proto()
        self.opt_config = OptimizationConfig(state.settings)
        self.data_config = state.train_data
        self.test_data_config = state.test_data
        self.config_files = list(state.files)
        self.save_dir: str = self.opt_config.save_dir
        self.init_model_path: str | None = self.opt_config.init_model_path
        self.start_pass: int = self.opt_config.start_pass

    def HasField(self, name: str) -> bool:  # noqa: N802
        """Tell whether an attribute is set."""
        return getattr(self, self._field("HasField", name, self._FIELDS)) is not None

    def ClearField(self, name: str) -> None:  # noqa: N802
        """Remove a data source, or `init_model_path`."""
        setattr(self, self._field("ClearField", name, self._OPTIONAL), None)

    def SerializeToString(self) -> bytes:  # noqa: N802
        """Return the network's description, with the settings and sources as further keys."""
        return with_version({**self._network._description(), **self._sections()})

    def __repr__(self) -> str:
        lines = [str(self.model_config)]
        for title, section in self._sections().items():
            lines += [f"{title}:", *(f"  {key}: {value!r}" for key, value in section.items())]
        return "\n".join(lines)

    def _sections(self) -> dict[str, dict[str, Any]]:
        sections = {"opt_config": self.opt_config._set()}
        for name in ("data_config", "test_data_config"):
            if source := getattr(self, name):
                sections[name] = dataclasses.asdict(source)
                del sections[name]["load_data_args"]
        return sections

    def _field(self, method: str, name: str, accepted: tuple[str, ...]) -> str:
        if name not in accepted:
            raise ArgumentValueError(f"{method}: {name!r} is not one of {', '.join(accepted)}")
        return name

    def _optimizer(self) -> Optimizer:
        return settings.optimizer_of(vars(self.opt_config))

    def _topology(self) -> Topology:
        return self._network
