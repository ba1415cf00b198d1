"""The rules of an episode: its settings, controls, rewards and endings."""
