"""Lists the pairs of features, and packs those that are allowed into few runs."""

from itertools import combinations

from paceline.platform.planning.pairings import refusal_of
from tests.pairs.features import FEATURES

ALGORITHMS = [name for name, feature in FEATURES.items() if feature.kind == "algorithm"]


def completed(*names):
    """Returns the features with those that they need, in the order of their entries."""
    wanted = {*names, *(FEATURES[name].needs for name in names)}
    return tuple(name for name in FEATURES if name in wanted)


def is_one_run(names):
    kinds = [kind for name in names if (kind := FEATURES[name].kind)]
    return len(kinds) == len(set(kinds))


def refusal(names):
    return refusal_of(*(called for name in names for called in FEATURES[name].called))


def can_run(names):
    return is_one_run(names) and not refusal(names)


def pairs_in(names):
    return set(combinations(names, 2))


PAIRS = [pair for pair in combinations(FEATURES, 2) if is_one_run(pair)]
ALLOWED = [pair for pair in PAIRS if not refusal(pair)]
REFUSED = [pair for pair in PAIRS if refusal(pair)]


def alone(pair):
    """Returns the smallest run with the pair. Its algorithm is the first that adds no refusal."""
    runs = [completed(*pair, algorithm) for algorithm in ALGORITHMS]
    return next(run for run in runs if is_one_run(run) and refusal(run) == refusal(pair))


def covering_runs():
    """Returns runs that hold every allowed pair. Each grows from a missing pair by what helps most."""
    missing, runs = set(ALLOWED), []
    # The runs on Ray come first, so that the pairs which they hold anyway need no other run.
    for pair in sorted(ALLOWED, key=lambda pair: "ray" not in completed(*pair)):
        if pair in missing:
            run = alone(pair)
            while gain(larger := max(widenings(run), key=lambda new: gain(new, run, missing)), run, missing):
                run = larger
            runs.append(run)
            missing -= pairs_in(run)
    return runs


def widenings(run):
    return [larger for name in FEATURES if can_run(larger := completed(*run, name))]


def gain(larger, run, missing):
    """Counts the missing pairs that a run gains. On Ray, those that are cheaper inline do not count."""
    gained = (pairs_in(larger) - pairs_in(run)) & missing
    return sum(("ray" in completed(*pair)) == ("ray" in larger) for pair in gained)
