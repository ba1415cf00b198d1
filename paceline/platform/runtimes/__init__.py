"""Scheduling the pieces: in one process, or on Ray."""
