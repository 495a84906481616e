"""Fluid's ops as layers of a network description. A rule for each op says which layers it is."""
