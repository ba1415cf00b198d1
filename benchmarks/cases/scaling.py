"""Collection by up to 64 real actors, on an environment that sleeps so that cores are no limit."""

from benchmarks import steady
from benchmarks.measurement import Budget, Result
from benchmarks.report import Row

PEERS = ()
PACED = "env.id=benchmarks.paced_env:PacedCartPole-v1"
# With shorter steps, 64 actors and a busy learner need more than two cores.
RAINBOW_DELAY, PPO_DELAY = 0.2, 0.02
RAINBOW = PACED, "actors.envs=4", "actors.rollout=16", "replay.warmup=100", "learner.group=8"
PPO = PACED, "algo=ppo"
LIGHT_RATIO = 32
LEARNER_SHARE = 0.8


def run(budget: Budget) -> list[Row]:
    def train(name: str, actors: int, delay: float, *overrides: str) -> tuple[Row, Result]:
        """A lone actor cannot take more than 1 / `delay` steps a second, so efficiency is against that."""
        settings = [*overrides, f"actors.count={actors}", f"env.kwargs.delay={delay}"]
        result = steady.train(settings, 10 * budget.seconds, settle=15)
        efficiency = result["steps"] * delay / actors
        shares = (
            f"{efficiency:.1%} efficiency, learner {result['busy']:.0%} busy, ratio {result['ratio']:.2f}"
        )
        return Row(f"{name}, steps/s", f"{result['steps']:,.0f}", outcome=shares), result

    light, result = train("Rainbow, 64 actors", 64, RAINBOW_DELAY, *RAINBOW, f"replay.ratio={LIGHT_RATIO}")
    ratio = f"replay.ratio={LIGHT_RATIO * LEARNER_SHARE / result['busy']:.0f}"
    plan = steady.plan_for(*PPO)
    slow_seeds = [plan.seeds.derive("env", 0, 0, i) for i in range(plan.config.actors.envs)]
    return [
        light,
        train(f"The same with {ratio}", 64, RAINBOW_DELAY, *RAINBOW, ratio)[0],
        train("PPO, 32 actors", 32, PPO_DELAY, *PPO)[0],
        train(
            "The same with one actor ten times slower",
            32,
            PPO_DELAY,
            *PPO,
            f"env.kwargs.slow_seeds={slow_seeds}",
        )[0],
    ]
