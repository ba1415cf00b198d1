"""The `gym-torcs` package behind the Gymnasium interface."""
