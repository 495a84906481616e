"""Synchronous data-parallel training over MPI."""
