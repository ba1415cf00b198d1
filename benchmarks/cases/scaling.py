"""Collection by up to 64 real actors, on an environment that sleeps so that cores are no limit."""

from benchmarks import steady
from benchmarks.measurement import Budget, Result
from benchmarks.report import Row

PEERS = ()
PACED = "env.id=benchmarks.paced_env:PacedCartPole-v1", "env.kwargs.delay=0.02"
RAINBOW = *PACED, "actors.envs=4", "actors.rollout=16", "replay.warmup=100", "learner.group=8"
PPO = *PACED, "algo=ppo"
LEARNER_SHARE = 0.8


def run(budget: Budget) -> list[Row]:
    def train(actors: int, *overrides: str) -> Result:
        # Steps arrive in bursts up to a PPO batch apart, so a run is timed over many of those.
        return steady.train(
            [*overrides, f"actors.count={actors}"], 10 * budget.seconds, settle=15 if actors > 1 else 2
        )

    def row(name: str, result: Result, actors: int, alone: Result) -> Row:
        efficiency = result["steps"] / actors / alone["steps"]
        shares = (
            f"{efficiency:.1%} efficiency, learner {result['busy']:.0%} busy, ratio {result['ratio']:.2f}"
        )
        return Row(f"{name}, steps/s", f"{result['steps']:,.0f}", f"1 actor: {alone['steps']:.1f}", shares)

    alone, light = train(1, *RAINBOW, "replay.ratio=4"), train(64, *RAINBOW, "replay.ratio=4")
    ratio = round(4 * LEARNER_SHARE / light["busy"], 1)
    rows = [
        row("Rainbow, 64 actors", light, 64, alone),
        row("The same with a busy learner", train(64, *RAINBOW, f"replay.ratio={ratio}"), 64, alone),
    ]
    plan, alone = steady.plan_for(*PPO), train(1, *PPO)
    slow = (
        f"env.kwargs.slow_seeds={[plan.seeds.derive('env', 0, 0, i) for i in range(plan.config.actors.envs)]}"
    )
    return [
        *rows,
        row("PPO, 32 actors", train(32, *PPO), 32, alone),
        row("The same with one actor ten times slower", train(32, *PPO, slow), 32, alone),
    ]
