"""Seeds for named streams."""

from itertools import product

from paceline.core.seeding import derive_seed


def test_neighbouring_seeds_and_paths_give_distinct_seeds_that_fit_a_c_int():
    seeds = [derive_seed(*path) for path in product(range(4), ["env", "shard"], range(8), range(8))]
    assert len(set(seeds)) == len(seeds)
    assert all(0 <= seed < 2**31 for seed in seeds)
