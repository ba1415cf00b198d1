"""Measurements of Paceline, most of them side by side with a peer."""
