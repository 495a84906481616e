"""The master, which hands out a data set's tasks, and its client."""
