"""The command line, runtimes, supervision, checkpoints and tracking."""
