"""How quickly replay grows towards its capacity."""

from typing import NamedTuple


class Growth(NamedTuple):
    """Past `least` transitions, a shard grows by `share` of each chunk and forgets its oldest for the rest.

    An uncorrected n-step return values the policy that collected it. If those of the first policies stay for
    the whole run, they keep an action looking bad that the agent then never tries again.
    """

    share: float
    least: int


FULL_GROWTH = Growth(1.0, 0)
