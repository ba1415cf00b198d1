"""Sweeps over settings, in which each job is a run with a folder of its own."""
