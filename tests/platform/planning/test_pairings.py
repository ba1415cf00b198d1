"""The table of refused pairings is whole, and the docs list it."""

from docs import make_settings
from paceline.platform.planning.pairings import FEATURES, REFUSED, USES, features_of, refusal_of
from tests.support.plans import plan_for


def test_every_row_names_two_known_features_once():
    pairs = [frozenset(row[:2]) for row in REFUSED]
    assert len(set(pairs)) == len(pairs)
    assert set().union(*pairs) == {*FEATURES, *USES}


def test_a_pair_is_found_in_either_order():
    assert refusal_of("hindsight", "recurrence") is refusal_of("recurrence", "hindsight") is not None
    assert refusal_of("recurrence", "game") is None


def test_a_plan_has_the_features_that_it_was_given():
    added = features_of(plan_for("algo=ppo", "algo.recurrent=gru")) - features_of(plan_for("algo=rainbow"))
    assert added == {"on-policy algorithm", "recurrence", "shared encoder"}


def test_the_page_of_limits_is_current():
    assert make_settings.LIMITS_PAGE.read_text() == make_settings.render_limits(), "run docs/make_settings.py"
