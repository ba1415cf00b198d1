"""Plays episodes in the simulator process, for one car or for several."""

from collections.abc import Mapping

from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, EpisodeStart
from paceline.envs.torcs.engine.camera import CHASE, ROAD, Camera
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.simulator import Entries, Simulator
from paceline.envs.torcs.episode.controls import Action
from paceline.envs.torcs.episode.ghosts import Ghosts, Haunting
from paceline.envs.torcs.episode.settings import TorcsSettings
from paceline.envs.torcs.episode.stint import StepReport, Stint
from paceline.envs.torcs.scr.client import ScrClient


class EpisodeRules:
    """Plays episodes on either back end, and reports each step to `TorcsEnv`.

    The rules run in the simulator process, so that an agent's step is one message each way however often its
    action is repeated.
    """

    def __init__(self, settings: TorcsSettings, install: TorcsInstall | None, cars: int) -> None:
        """Without an `install`, the car is driven through the SCR server that the settings name."""
        self._settings, self._field = settings, cars + settings.opponents
        self._backend: Simulator | ScrClient
        self._camera: Camera | None = None
        if install is None:
            self._backend = ScrClient(settings.host, settings.port, settings.timeout)
            return
        coach = install.robot(settings.coach, settings.car) if settings.coach else None
        opponents = install.opponents(settings.opponents, settings.car, coach)  # No robot can drive two cars.
        entries = Entries(settings.car, settings.fuel, cars, opponents, coach, settings.laps)
        self._backend = self._simulator = Simulator(install, entries)
        # A reset checks the struct layout early. With robots it would take a second.
        if not (opponents or coach):
            self._simulator.reset(EpisodeStart(settings.track[0]))
        if settings.camera or settings.render_mode:
            self._camera = Camera(self._simulator, CHASE if settings.render_mode else ROAD)

    def reset(self, start: EpisodeStart, haunting: Haunting | None = None) -> list[StepReport]:
        self._backend.reset(start)
        self._ghosts = Ghosts(haunting, self._backend.cars[0].state) if haunting else None
        if self._ghosts:
            self._simulator.cars[0].ghosts = self._ghosts.states
        self._stints = [Stint(self._settings, car, self._field) for car in self._backend.cars]
        return [stint.report(self._picture()) for stint in self._stints]

    def step(self, action: Action) -> StepReport:
        stint, advance = self._stints[0], self._backend.advance
        stint.hold(action)
        for _ in range(self._settings.action_repeat):
            stint.command()
            advance()
            if stint.judge():
                break
        if ghosts := self._ghosts:
            stint.meet_ghosts(ghosts.step(self._settings.action_repeat * CONTROL_PERIOD), ghosts.touching)
            self._simulator.cars[0].ghosts = ghosts.states
        return stint.report(self._picture())

    def step_all(self, actions: Mapping[int, Action]) -> dict[int, StepReport]:
        """Steps the cars that are still racing. One whose episode ends leaves the track at once."""
        racing = {index: self._stints[index] for index in actions}
        for index, stint in racing.items():
            stint.hold(actions[index])
        reports = {}
        for _ in range(self._settings.action_repeat):
            for stint in racing.values():
                stint.command()
            self._backend.advance()
            for index in [index for index, stint in racing.items() if stint.judge()]:
                reports[index] = racing.pop(index).report(None)
                self._simulator.cars[index].retire()
        return reports | {index: stint.report(None) for index, stint in racing.items()}

    def coach_action(self) -> Action:
        command, speed = self._simulator.coach_command(), self._backend.cars[0].state.speed_x
        return self._stints[0].controls.nearest_action(command, speed)

    def render(self) -> bytes:
        assert self._camera
        return self._camera.picture(CHASE)

    def close(self) -> None:
        self._backend.close()
        if self._camera:
            self._camera.close()

    def _picture(self) -> bytes | None:
        return self._camera.picture(ROAD) if self._camera and self._settings.camera else None
