"""Running config files, and what they leave behind."""
