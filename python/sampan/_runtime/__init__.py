"""The engine as Python drives it: compiled networks, flags and devices."""
