"""TORCS as a Gymnasium environment. docs/torcs.md is the manual, and lists the modules.

Races run in simulator processes. Those have only the standard library, so `engine`, `episode`, `process` and
`scr` must import no other package.
"""
