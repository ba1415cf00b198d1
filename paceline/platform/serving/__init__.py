"""The HTTP protocol by which programs ask for actions, and what answers it in `serve` and `env=remote`."""
