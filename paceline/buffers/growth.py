"""How quickly replay grows towards its capacity."""

from typing import NamedTuple


class Growth(NamedTuple):
    """The rule by which a shard grows more slowly than transitions arrive.

    Once it holds `min_size` transitions, a shard grows by `share` of each chunk, and drops its oldest
    transitions to make room for the rest.

    An uncorrected n-step return measures the policy that collected it. If the returns of the first policies
    stay for the whole run, they can keep an action looking bad, and the agent never tries it again.
    """

    share: float
    min_size: int


FULL_GROWTH = Growth(1.0, 0)
