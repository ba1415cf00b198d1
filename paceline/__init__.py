"""Paceline: distributed reinforcement learning on Ray."""
