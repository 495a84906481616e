"""Tools around models."""
