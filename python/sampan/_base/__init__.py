"""What every part needs and that knows nothing of networks: files, checks, locks and threads."""
