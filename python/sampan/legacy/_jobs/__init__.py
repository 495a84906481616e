"""The jobs of `sampan train`."""
