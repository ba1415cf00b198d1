"""Reads and writes Minari datasets, which hold recorded episodes."""
