"""Turns the driver for every road into a racer. docs/torcs.md has the commands."""
