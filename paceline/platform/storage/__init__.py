"""Storage of a run's folder and its checkpoints, on a local disk or in object storage."""
