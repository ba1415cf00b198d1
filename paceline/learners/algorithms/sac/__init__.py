"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, "Algorithms and Applications")."""
