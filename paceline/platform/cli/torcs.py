"""`paceline torcs serve`: runs TORCS as a server for SCR clients."""

import signal
import sys

from paceline.envs.torcs.scr import server
from paceline.platform.cli.arguments import Parser


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline torcs", description=server.__doc__)
    parser.add_argument("action", choices=["serve"], metavar="{serve}")
    parser.add_argument("--track", default="g-track-1", help="the track to race on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=3001, help="UDP; 0 takes a free one (default: 3001)")
    parser.add_argument("--car", default="car1-trb1", help="the car to drive (default: %(default)s)")
    parser.add_argument("--opponents", type=int, default=0, help="robots that start ahead (default: none)")
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="repeat the last action after this much silence, as the original server does after 0.01 s; "
        "by default the race waits for each action",
    )
    parser.add_argument("--exit-with", type=int, metavar="PID", help="exit when this parent process ends")
    options = vars(parser.parse_args(argv))
    del options["action"]
    # Exiting through an exception lets the server tell its driver that it is shutting down.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    server.serve(**options)
