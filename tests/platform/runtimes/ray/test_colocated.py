"""Learners on Ray that each step a simulator of their own."""

import paceline
from tests.platform.runtimes.ray.driving import workers
from tests.support.colocation import AIM
from tests.support.commands import TINY_SETTINGS, events, rows, summary


def test_two_learners_keep_their_simulators_and_replay_through_a_kill(cluster, tmp_path):
    settings = TINY_SETTINGS | dict(setting.split("=") for setting in AIM)
    settings |= {"algo": "sac", "learner.count": 2, "run.steps": None, "run.dir": str(tmp_path)}
    killed, counts = [], []

    def kill_one_and_stop_once_it_is_back(row):
        if not killed and list(tmp_path.glob("checkpoints/replay-*/manifest.json")):
            assert not (workers("ActorWorker") or workers("ShardWorker"))
            killed.append(workers("LearnerWorker")[0])
            killed[0].kill()
        if "Refilled" in events(tmp_path):
            counts.append(row["updates"])
        return bool(counts) and counts[-1] > counts[0] and row["replay/size"] == 300

    paceline.train(None, settings, callbacks=[kill_one_and_stop_once_it_is_back])
    assert (summary(tmp_path)["restarts"], summary(tmp_path)["lost_updates"]) == (1, 0)
    returns = {name: [] for name in ("actor 0", "actor 1")}
    for episode in rows(tmp_path, "episodes"):
        returns[episode["worker"]].append(episode["return"])
    assert returns["actor 0"][0] != returns["actor 1"][0]
    assert (rows(tmp_path)[-1]["replay/size"], rows(tmp_path)[-1]["actors/running"]) == (300, 2)

    # One learner, in this process, takes both parts of replay.
    more = {"runtime": "inline", "run.resume": True, "run.steps": summary(tmp_path)["env_steps"] + 16}
    paceline.train(None, settings | more)
    assert "Loaded 300 transitions into replay." in events(tmp_path)
