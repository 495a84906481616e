"""`paddle.v2.config_base`, from which programs take the class of layers."""

from sampan._graph.layer import Layer

__all__ = ["Layer"]
