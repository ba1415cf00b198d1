"""Turns a command line and config files into validated settings."""
