"""Decides which worker may do what, and replaces those that fail. It needs neither Ray nor a disk."""
