"""Proximal policy optimisation with the clipped objective (Schulman et al. 2017)."""
