"""What `paceline eval` adds for TORCS: lap times beside the best robot's, and the racing line."""

from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym


class RaceLog(gym.Wrapper):
    """Keeps the `info` of every step of each finished episode, which holds its lap times and racing line."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.races: list[list[dict[str, Any]]] = []
        self._infos: list[dict[str, Any]] = []

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        *_, terminated, truncated, info = outcome = self.env.step(action)
        self._infos.append(info)
        if terminated or truncated:
            self.races.append(self._infos)
            self._infos = []
        return outcome


def report_races(logs: list[RaceLog], plot: Path | None) -> dict[str, Any]:
    """Returns the lap times of the policy and of the best robot, and draws the racing line to `plot`.

    The robot and the plot are left out unless the races ran on one track of the built-in simulator.
    """
    # Every command imports this module, and only one that reports races needs these.
    from paceline.envs.torcs.plot import plot_racing_line
    from paceline.envs.torcs.robots import best_robot

    races = [race for log in logs for race in log.races]
    ends, settings = [race[-1] for race in races], logs[0].get_wrapper_attr("settings")
    result: dict[str, Any] = {
        key: [lap for end in ends for lap in end[key]] for key in ("lap_times", "clean_lap_times")
    }
    if settings.opponents or any(end["place"] > 1 for end in ends):
        result["places"] = [end["place"] for end in ends]
    if settings.backend != "simulator" or len(settings.track) > 1:
        return result
    track, laps = settings.track[0], ends[0]["clean_lap_times"]
    if robot := best_robot(track, settings.car):
        result |= {"robot": robot.name, "robot_lap_times": list(robot.lap_times)}
    if plot:
        title = f"{track}: best lap {min(laps):.2f} s" if laps else f"{track}: no clean lap"
        positions, speeds = ([info[key] for info in races[0]] for key in ("position", "speed"))
        plot_racing_line(track, positions, speeds, plot, title)
    return result


def describe_races(result: dict[str, Any]) -> str:
    """Returns the lap times from `report_races` as a table for the terminal."""
    rows = [("Paceline", result["clean_lap_times"])]
    rows += [(result["robot"], result["robot_lap_times"])] if "robot" in result else []
    lines = [
        f"  {name:<12} {'  '.join(f'{lap:6.2f}' for lap in laps) or 'no clean lap'}" for name, laps in rows
    ]
    if damaged := len(result["lap_times"]) - len(result["clean_lap_times"]):
        lines.append(f"Laps that are left out because the car took damage: {damaged}")
    if "places" in result:
        lines.append(f"Places: {', '.join(map(str, result['places']))}")
    return "\n".join(["Clean laps in seconds, beside the best built-in robot's alone:", *lines])
