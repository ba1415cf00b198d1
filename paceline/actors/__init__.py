"""Runs a policy in environments, to collect experience or to evaluate it."""
