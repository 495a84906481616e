"""The classic messages that programs build themselves."""
