"""`paceline torcs serve`: runs TORCS as a server for SCR clients."""

from paceline.core.errors import UsageError
from paceline.envs.torcs.scr import server


def main(argv: list[str]) -> None:
    if argv[:1] in (["-h"], ["--help"]):
        argv = ["serve", *argv]
    if argv[:1] != ["serve"]:
        raise UsageError("The TORCS command is `paceline torcs serve [--track T] [--port P]`.")
    if status := server.main(argv[1:]):
        raise SystemExit(status)
