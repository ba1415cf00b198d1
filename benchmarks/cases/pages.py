"""The time and memory that the report and the dashboard take for a metrics.jsonl of a million lines."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measurement import BenchmarkError, Budget, Result, run_process, run_script
from benchmarks.report import Row

PEERS = ()
LINES, PEAK = 1_000_000, 1e6
TARGET_SECONDS, TARGET_MB = 5, 500


def run(budget: Budget) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        _write_long_run(Path(folder))
        results = {
            page: run_script(sys.executable, "-m", __name__, page=page, folder=folder)
            for page in ("report", "dashboard")
        }
    return [
        Row(
            f"The {page} of a million rows",
            f"{result['seconds']:.1f} s, {result['megabytes']:.0f} MB",
            outcome=f"targets {TARGET_SECONDS} s and {TARGET_MB} MB",
        )
        for page, result in results.items()
    ]


def _write_long_run(folder: Path) -> None:
    """Repeats a real run's row, with an evaluation in every tenth line and one peak among those."""
    settings = "runtime=inline", "run.steps=2000", "wandb.mode=disabled", f"run.dir={folder}"
    run_process(sys.executable, "-m", "paceline", "train", *settings)
    row = json.loads(max((folder / "metrics.jsonl").read_text().splitlines(), key=len))
    with (folder / "metrics.jsonl").open("w") as metrics:
        for i in range(LINES):
            score = PEAK if i == LINES // 2 else i % 77
            line = row if i % 10 else {"eval/weights_env_steps": 100 * i, "eval/return": score}
            print(json.dumps(line | {"env_steps": 100 * i, "seconds": i}), file=metrics)


def measure(page: str, folder: str) -> Result:
    started = time.monotonic()
    from paceline.platform.cli import main
    from paceline.web.runs import DashboardState

    if page == "report":
        main(["report", folder, "--out", f"{folder}/report.html"])
        shown = Path(folder, "report.html").read_text().partition('id="curves">')[2].partition("<")[0]
    else:
        runs = DashboardState(Path(folder))
        while (state := runs.state(None))["run"]["loading"]:
            pass
        shown = json.dumps(state["run"]["curves"]["eval/return"]["high"])
    if str(PEAK) not in shown:
        raise BenchmarkError(f"The {page} has lost the peak.")
    # The peak that `getrusage` gives would include that of the process that started this one.
    megabytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3
    return {"seconds": time.monotonic() - started, "megabytes": megabytes}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
