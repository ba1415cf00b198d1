"""Tells whether the actors or the learner hold a run back, and what would help."""

ADVICE = {
    "replay": {
        "learner": "Actors are waiting for the learner. Try a GPU, a lower replay.ratio or fewer actors.",
        "actors": "The learner is waiting for data. Try more actors or a higher replay.ratio.",
    },
    "rollouts": {
        "learner": "Actors are waiting for the learner. Try a GPU, a smaller algo.hidden or fewer actors.",
        "actors": "The learner is waiting for rollouts. Try more actors or more actors.envs.",
    },
    "colocated": {
        "learner": "Updates take most of the time. Try a GPU, a smaller algo.hidden or more learners.",
        "actors": "The simulator takes most of the time. On a GPU, try more actors.envs.",
    },
    "inline": {
        "learner": "One process takes turns, and updates take most of its time. Try a GPU.",
        "actors": "One process takes turns, and collecting takes most of its time. Try runtime=ray.",
    },
}
"""Advice by the `setup` in status.json, and then by the slower side.

A hub has no entry, because its workers never wait for each other.
"""


def diagnose(actors_wait: float, learner_wait: float, setup: str | None) -> dict[str, float | str]:
    """Returns the bottleneck and advice on it, given the share of its time that each side waits."""
    if setup == "inline":  # Inline actors also wait for each other, which says nothing about the learner.
        actors_wait = 1 - learner_wait
    balanced = abs(actors_wait - learner_wait) < 0.1
    slower = "neither" if balanced else "learner" if actors_wait > learner_wait else "actors"
    advice = ADVICE.get(setup or "", {}).get(slower, "")
    return {"actors": actors_wait, "learner": learner_wait, "bottleneck": slower, "advice": advice}
