"""TORCS as a Gymnasium environment. docs/torcs.md is the manual.

In the owner's process: `env`, `vector`, `server`, `gym_torcs`, `plot` and `robots`.
In the worker, which has the standard library only: `task` and what it imports.
"""
