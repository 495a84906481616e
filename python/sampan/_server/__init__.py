"""The web server behind `sampan serve`."""
