"""`paceline dashboard` serves a live page that shows a run or a sweep."""

from pathlib import Path

from paceline.core.errors import UsageError
from paceline.platform.cli.arguments import Parser, add_address
from paceline.web.access import AccessControl, is_loopback, read_token
from paceline.web.dashboard import dashboard_app
from paceline.web.server import describe_link, listen, serve, url_of


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline dashboard", description="Serve a live page that shows a run or a sweep.")
    parser.add_argument("dir", type=Path, help="a run's folder, or a folder of runs")
    add_address(parser, port=8470)
    arguments = parser.parse_args(argv)
    if arguments.dir.is_file() or arguments.dir.parts[:1] == ("s3:",):
        raise UsageError(
            f"{arguments.dir} is not a folder on this machine. Give a run's folder, or a copy of it."
        )
    token = read_token(None if is_loopback(arguments.host) else "A dashboard beyond loopback")
    with listen(arguments.host, arguments.port) as listener:
        app = AccessControl(dashboard_app(arguments.dir), token, arguments.host)
        print(f"Dashboard at {url_of(listener)}", flush=True)
        if token:
            print(describe_link(listener, token), flush=True)
        if not arguments.dir.exists():
            print(f"Waiting for {arguments.dir}, which does not exist yet.", flush=True)
        serve(app, listener)
