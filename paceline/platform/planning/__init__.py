"""Turns a user's settings into a complete plan that is known to fit its environment and its machine."""
