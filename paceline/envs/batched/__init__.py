"""Batched simulators, which step many copies in one call, behind one interface."""
