from paceline.platform.cli import main
from tests.support.commands import FAULTY, TINY, summary
from tests.support.wandb_files import wandb_runs


def sweep(folder, *overrides):
    return main(["train", "runtime=inline", "-m", f"run.dir={folder}", *TINY, *overrides])


def test_a_failed_job_is_marked_and_redone_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b").touch()
    overrides = f"env.id={FAULTY}:Raising-v0", "env.kwargs.switch=a,b,c", "wandb.mode=offline"
    assert sweep("grid", *overrides) == 1
    assert "the simulator is on fire" in capsys.readouterr().err
    runs = wandb_runs("grid")
    assert [(run.name, run.group, run.exit_code) for run in runs] == [
        (f"env.kwargs.switch={name}", "grid", int(name == "b")) for name in "abc"
    ]
    assert len({run.id for run in runs}) == 3

    (tmp_path / "b").unlink()
    assert sweep("grid", *overrides) == 0
    assert [run.name[-1] for run in wandb_runs("grid")] == ["a", "b", "b", "c"]
    assert [summary(job)["status"] for job in (tmp_path / "grid").iterdir()] == ["finished"] * 3


def test_a_sweep_can_be_widened_and_lengthened_but_not_changed(tmp_path, capsys):
    assert sweep(tmp_path, "seed=0,1", "algo.hidden=[4],[4,4]") == 0
    assert sweep(tmp_path, "seed=0,1,2", "algo.hidden=[4],[4,4]") == 0
    assert capsys.readouterr().out.count("skipped") == 4
    assert sweep(tmp_path, "seed=0,1,2", "algo.hidden=[4],[4,4]", "run.steps=400") == 0
    assert [summary(job)["env_steps"] for job in tmp_path.iterdir()] == [400] * 6
    assert sweep(tmp_path, "seed=0,1", "algo.hidden=[4],[4,4]", "algo.gamma=0.5") == 2
    assert "holds a run with another algo.gamma" in capsys.readouterr().err


def test_optuna_maximises_the_evaluation_return_and_skips_finished_trials(tmp_path, capsys):
    overrides = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "algo.lr=tag(log,interval(1e-4,1e-1))"
    for _ in range(2):
        assert sweep(tmp_path, *overrides, "eval.every=200", "algo=td3", "env=pendulum") == 0
    assert capsys.readouterr().out.count("skipped") == 4
    returns = [summary(job)["eval_return"] for job in tmp_path.glob("algo.lr=*")]
    assert len(returns) == 4
    assert min(returns) < max(returns)
    assert f"best_value: {max(returns)}" in (tmp_path / "optimization_results.yaml").read_text()
