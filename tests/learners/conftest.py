import pytest

from tests.support import learning
from tests.support.learning import CONTINUOUS, DISCRETE, MASKED, Case, random_batch, random_rollout


@pytest.fixture(params=["rainbow", "td3", "td7", "a3c", "sac", "ppo", "flashsac"])
def case(request):
    return {
        "rainbow": Case(lambda **c: learning.rainbow(v_min=None, v_max=None, **c), MASKED, random_batch),
        "td3": Case(learning.td3, CONTINUOUS, random_batch),
        "td7": Case(learning.td7, CONTINUOUS, random_batch),
        "a3c": Case(learning.a3c, CONTINUOUS, random_rollout),
        "sac": Case(learning.sac, CONTINUOUS, random_batch),
        "ppo": Case(learning.ppo, DISCRETE, random_rollout),
        "flashsac": Case(learning.flashsac, CONTINUOUS, random_batch),
    }[request.param]
