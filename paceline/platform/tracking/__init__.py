"""Tracking of a run: its metrics, its logs, the progress display, health warnings and wandb."""
