"""Collecting and evaluating: a policy at work in environments."""
