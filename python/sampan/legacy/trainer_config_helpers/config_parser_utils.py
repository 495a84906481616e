"""Parsing a config, or one part of it."""

from collections.abc import Callable

from sampan._graph.summary import ModelConfig
from sampan.legacy._config import state
from sampan.legacy._config.result import OptimizationConfig, TrainerConfig
from sampan.legacy.trainer.config_parser import get_config_arg, parse_config

__all__ = [
    "get_config_arg",
    "parse_network_config",
    "parse_optimizer_config",
    "parse_trainer_config",
    "reset_parser",
]

_Config = str | Callable[[], object]


def parse_trainer_config(trainer_conf: _Config, config_arg_str: str = "") -> TrainerConfig:
    """The same as `parse_config`."""
    return parse_config(trainer_conf, config_arg_str)


def parse_network_config(network_conf: _Config, config_arg_str: str = "") -> ModelConfig:
    """Return only the network."""
    return parse_config(network_conf, config_arg_str).model_config


def parse_optimizer_config(optimizer_conf: _Config, config_arg_str: str = "") -> OptimizationConfig:
    """Return only the settings."""
    return parse_config(optimizer_conf, config_arg_str).opt_config


def reset_parser() -> None:
    """Forget all layers and settings, and count automatic names from 0 again."""
    state.reset()
