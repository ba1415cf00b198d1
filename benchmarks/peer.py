"""A peer library in a virtual environment of its own, since peers pin versions that clash with ours."""

import sys
import venv
from dataclasses import dataclass
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

from benchmarks.measurement import Result, run_process, run_script

HERE = Path(__file__).parent


def same_as_ours(package: str) -> str:
    """A pin without a local suffix such as `+cpu`, which PyPI does not have."""
    return f"{package}=={version(package).partition('+')[0]}"


@dataclass(frozen=True)
class Peer:
    name: str
    requirements: tuple[str, ...]
    reported: tuple[str, ...]
    """The packages whose versions are printed under the table."""

    @property
    def folder(self) -> Path:
        return HERE / ".peers" / self.name.lower()

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    def install(self) -> None:
        """Needs no network once these requirements are installed."""
        stamp, wanted = self.folder / "requirements.txt", "\n".join(self.requirements)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing {' '.join(self.requirements)} into {self.folder}", file=sys.stderr)
        venv.create(self.folder, symlinks=True, with_pip=True)
        run_process(self.python, "-m", "pip", "install", *self.requirements)
        stamp.write_text(wanted)

    def run(self, script: str, **arguments: Any) -> Result:
        """`script` is in peers/, and imports nothing of Paceline's."""
        return run_script(self.python, HERE / "peers" / script, **arguments)

    def versions(self) -> str:
        path = [str(folder) for folder in self.folder.glob("lib/*/site-packages")]
        return ", ".join(
            f"{name} {next(distributions(name=name, path=path)).version}" for name in self.reported
        )


TORCH = same_as_ours("torch")
RLLIB = Peer("RLlib", ("ray[rllib]==2.61.*", TORCH), ("ray", "torch", "gymnasium"))
CPPRB = Peer("cpprb", ("cpprb>=11,<12", same_as_ours("numpy")), ("cpprb", "numpy"))
SB3 = Peer(
    "SB3",
    (
        "stable-baselines3==2.9.*",
        "sb3-contrib==2.9.*",
        "gymnasium[mujoco]",
        "box2d==2.3.10",
        "pygame-ce",
        TORCH,
    ),
    ("stable-baselines3", "sb3-contrib", "torch", "gymnasium"),
)
SBX = Peer("SBX", ("sbx-rl==0.28.*", "gymnasium[mujoco]", TORCH), ("sbx-rl", "jax"))
TIANSHOU = Peer(
    "Tianshou", ("tianshou==2.1.*", "ale-py", "opencv-python-headless", TORCH), ("tianshou", "torch")
)
RL_TOOLS = Peer("rl-tools", ("rltools[mkl]==2.2.*", "gymnasium[mujoco]"), ("rltools", "mkl"))
RSL_RL = Peer("rsl_rl", ("rsl-rl-lib==6.1.*", "gymnasium", TORCH), ("rsl-rl-lib", "torch"))
SKRL = Peer("skrl", ("skrl==2.1.*", TORCH), ("skrl", "torch"))
SAMPLE_FACTORY = Peer("Sample-Factory", ("sample-factory==2.1.*", TORCH), ("sample-factory", "gymnasium"))
