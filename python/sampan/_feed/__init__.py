"""Turning users' samples and columns into the engine's batches."""
