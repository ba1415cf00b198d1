"""Replay, the rollout queue and the rate limiter. Nothing here blocks or imports torch."""
