"""The files that Sampan reads and writes."""
