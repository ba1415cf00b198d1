"""Paceline's own algorithms, one in each folder."""
