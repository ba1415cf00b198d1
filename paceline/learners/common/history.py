"""The two forms that stand in for an observation when the networks remember earlier steps.

`Inputs`, `Encoder` and `masked` take either in place of a dict, so policies and updates need no second form.
"""

from typing import Any, NamedTuple

from torch import Tensor

from paceline.core.task import MASK
from paceline.learners.common.tensors import Tensors


class History(NamedTuple):
    """What an update gets: steps of B sequences from replay, together with all the steps of those."""

    steps: Tensors
    """The observations [T * B, ...] of the whole sequences, ordered by time and with their burn-in."""
    state: Tensor
    """The actors' states [B, ...] before the sequences."""
    rows: Tensor
    """The index of each step that this stands for, counted after the burn-in."""
    present: Tensors
    """The fields of those steps that are read beside the encoder, which is the mask if there is one."""


class Encoded(NamedTuple):
    """What a policy gets: inputs whose features, which depend on the earlier steps, are known already."""

    features: Tensor
    present: Tensors


Seen = Tensors | History | Encoded
"""An observation in any form that a network takes."""


def mask_of(observation: dict[str, Any] | History | Encoded) -> Any:
    """Returns the action mask of an observation in any form, or None if it has none."""
    return (observation if isinstance(observation, dict) else observation.present).get(MASK)
