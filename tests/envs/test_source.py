"""What a user is told of an environment that cannot be built."""

import pytest

from paceline.core.errors import UsageError
from paceline.envs.source import find_env


@pytest.mark.parametrize(
    ("env_id", "key", "name", "hint"),
    [
        ("tests.support.known_answers:Sign", "ofset", "Sign", "Did you mean offset?"),
        ("tests.support.known_answers:Sign", "wind", "Sign", "It takes offset, pay, dtype."),
        ("tests.support.known_answers:Bandit", "arms", "Bandit", "It takes no arguments."),
        ("tests.support.games:Duel", "size", "Duel", "It takes no arguments."),
        ("tests.support.games:parallel_env", "size", "parallel_env", "It takes no arguments."),
        ("Pendulum-v1", "gg", "Pendulum-v1", "Did you mean g?"),
    ],
)
def test_a_mistyped_argument_is_named_with_the_users_class(env_id, key, name, hint):
    with pytest.raises(UsageError) as refusal:
        find_env(env_id, {key: 1}).spaces()
    assert str(refusal.value) == f"{name} does not accept these env.kwargs: {key}. {hint}"
