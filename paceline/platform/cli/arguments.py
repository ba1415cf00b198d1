"""The argument parser and the arguments that several commands share."""

import argparse
from collections.abc import Callable
from typing import NoReturn

from paceline.core.errors import UsageError


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line, like those for every other kind of bad input."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def at_least(minimum: int) -> Callable[[str], int]:
    """Returns an argparse `type` that accepts whole numbers from `minimum` up."""

    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"'{text}' should be a whole number from {minimum} up")
        return int(text)

    return whole_number


def add_address(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; beyond loopback, every route needs the token",
    )
    parser.add_argument(
        "--port",
        type=at_least(0),
        default=port,
        help=f"the port to listen on; 0 takes a free one (default: {port})",
    )


def add_run(parser: argparse.ArgumentParser, overrides_help: str) -> None:
    parser.add_argument("run_dir", help="a run's folder or URI")
    parser.add_argument("overrides", nargs="*", default=[], help=overrides_help)
    add_choice_of_policy(parser)


def add_choice_of_policy(parser: argparse.ArgumentParser) -> None:
    """Sets `best` and `checkpoint` as `Which` takes them, so `best` is False for --latest."""
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--best",
        action="store_const",
        const=True,
        help="use the best evaluated weights; this is the default, if the run has them",
    )
    choice.add_argument(
        "--latest", action="store_const", const=False, dest="best", help="use the last weights"
    )
    choice.add_argument(
        "--checkpoint", type=at_least(0), metavar="STEP", help="use the checkpoint of this step"
    )
