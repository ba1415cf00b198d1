"""`env=remote`, whose simulators run elsewhere and call in. docs/serving.md describes it."""

REMOTE_ID = "paceline/Remote-v0"
SERVER_KEYS = ("host", "port", "sessions", "idle_seconds", "patience")
"""The `env.kwargs` that say how calls are taken, and leave the task as it is."""
