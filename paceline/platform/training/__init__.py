"""One training run on any runtime: its loop, its evaluations and its checkpoints."""
