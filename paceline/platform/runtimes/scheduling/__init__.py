"""Scheduling, which hands out work and replaces failed workers. It needs neither Ray nor a disk."""
