"""Distributions of returns on fixed atoms. B is the batch and Z the atoms."""

import torch
from torch import Tensor


def project(atoms: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Shares each atom's mass between its neighbours on `support` (Φ_z in Bellemare et al. 2017, eq. 7).

    atoms [B, Z], probabilities [B, Z], support [Z] evenly spaced -> [B, Z]
    """
    last = len(support) - 1
    position = ((atoms - support[0]) * (last / (support[-1] - support[0]))).clamp_(0, last)
    # A NaN must reach the loss, where it is caught, and not become an index.
    below = position.nan_to_num().floor_().clamp_(max=last - 1)
    upper_mass = probabilities * (position - below)
    index = below.long()
    projected = torch.zeros_like(probabilities).scatter_add_(1, index, probabilities - upper_mass)
    return projected.scatter_add_(1, index + 1, upper_mass)
