"""Gymnasium factories and wrappers. Importing this registers Paceline's own environments."""
