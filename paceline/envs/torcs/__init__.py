"""TORCS as a Gymnasium environment. docs/torcs.md is the manual, and lists the modules.

Each race runs in a simulator process of its own. That process has only the standard library, so `engine`,
`episode`, `process` and `scr` must import no other package.
"""
