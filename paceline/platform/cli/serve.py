"""`paceline serve`: answers for a run's policy over HTTP."""

from paceline.platform.cli.arguments import Parser, add_address, add_run, at_least
from paceline.platform.config.overrides import parse_overrides
from paceline.platform.deploy.saved_policy import CODE_KEYS, Which
from paceline.platform.deploy.served import served
from paceline.platform.runtimes.resources import limit_threads
from paceline.platform.serving.connections import server_options
from paceline.platform.serving.limits import SERVING_LIMITS, Limits
from paceline.web.access import is_loopback, read_token
from paceline.web.server import listen, serve, url_of


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline serve", description="Answer for a run's policy over HTTP.")
    add_run(parser, "algo.encoder=module:Class, if your class has moved")
    add_address(parser, port=8480)
    parser.add_argument(
        "--policy", metavar="NAME", help="which policy of a multi-agent run, if it has several"
    )
    parser.add_argument("--follow", action="store_true", help="take the run's newer weights as it trains")
    parser.add_argument("--stochastic", action="store_true", help="sample actions as in training")
    for flag, default, meaning in (
        ("--sessions", SERVING_LIMITS.sessions, "how many sessions a policy with memory keeps"),
        ("--idle-seconds", SERVING_LIMITS.idle_seconds, "the silence after which a session is forgotten"),
        ("--threads", 1, "the number of threads that the network uses"),
    ):
        parser.add_argument(
            flag, type=at_least(1), default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    arguments = parser.parse_intermixed_args(argv)
    token = read_token(None if is_loopback(arguments.host) else "A policy server beyond loopback")
    which = Which(arguments.best, arguments.checkpoint, arguments.policy)
    limits = Limits(arguments.sessions, arguments.idle_seconds)
    given = parse_overrides(arguments.overrides, CODE_KEYS)
    with listen(arguments.host, arguments.port) as listener:
        limit_threads(arguments.threads)
        app = served(
            arguments.run_dir,
            which,
            given,
            limits,
            token,
            follow=arguments.follow,
            stochastic=arguments.stochastic,
        )
        print(f"Serving at {url_of(listener)}", flush=True)
        serve(app, listener, **server_options(limits))
