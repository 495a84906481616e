"""The original's files: programs, records of tensors, and the folders that hold them."""
