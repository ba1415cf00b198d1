"""The `paceline` command picks the subcommand, and turns errors into messages and exit statuses."""

import atexit
import gc
import importlib
import io
import signal
import sys
from pathlib import Path

from paceline.core.errors import DISK_FULL, RunError, Stopped, UsageError
from paceline.platform.cli.arguments import Parser

COMMANDS = {
    "train": ("train", "Train an agent, or sweep over settings with -m"),
    "eval": ("evaluate", "Play a run's checkpoint"),
    "export": ("export", "Write a run's policy as ONNX"),
    "serve": ("serve", "Answer for a run's policy over HTTP"),
    "record": ("record", "Write a Minari dataset from a run, your own controller or a TORCS robot"),
    "report": ("report", "Write one HTML page that compares runs"),
    "dashboard": ("dashboard", "Serve a live page that shows a run or a sweep"),
    "hub": ("hub", "Merge weights from workers on unreliable machines"),
    "join": ("join", "Train on this machine for a hub"),
    "torcs": ("torcs", "Offer the TORCS simulator as an SCR server, with `torcs serve`"),
}


def main(argv: list[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    if argv is None:
        atexit.register(_shorten_exit)
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    parser = Parser(prog="paceline", description="`paceline COMMAND --help` explains a command.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command, (module, summary) in COMMANDS.items():
        commands.add_parser(command, help=summary).set_defaults(module=f"{__name__}.{module}")
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # Printing a name that the locale cannot encode must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    # This lets env.id=module:Id find a module in the current folder, as `python -m paceline` does.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        # Each command parses its own arguments, so that no other's imports are paid for.
        importlib.import_module(parser.parse_args([name]).module).main(arguments)
    except (UsageError, RunError) as error:
        print(f"paceline: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        print(f"paceline: The disk is full: {error}. Make room, and run the command again.", file=sys.stderr)
        return 1
    except Stopped as stop:
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _shorten_exit() -> None:
    """Collects garbage once. Python would search torch's objects several times, which takes a second."""
    gc.collect()
    gc.freeze()
