"""Metrics, the progress display and wandb."""
