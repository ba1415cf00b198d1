"""Scores of the algorithms for continuous actions, by steps and by seconds."""
