"""How each algorithm's folder is put together."""

import subprocess
import sys

from tests.support.commands import ROOT


def test_finding_the_algorithms_does_not_import_torch():
    script = (
        "import sys; from paceline.platform.config.schema import algorithms; "
        "print(*algorithms(), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert printed.split() == ["a3c", "flashsac", "ppo", "rainbow", "sac", "td3", "td7", "False"]
