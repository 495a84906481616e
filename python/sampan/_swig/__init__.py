"""The classes of the manual training API, which classic PaddlePaddle exposed through SWIG."""
