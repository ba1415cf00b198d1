"""Weight merging over HTTP: the hub's bookkeeping, and the workers that join it."""
