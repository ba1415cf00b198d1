"""`paceline hub`: holds the target weights that workers on unreliable machines merge into."""

import time
from contextlib import ExitStack
from operator import attrgetter

from paceline.core.errors import UsageError
from paceline.core.reports import Notice
from paceline.platform.cli.arguments import Parser, add_address
from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.hub.assignment import describe_assignment
from paceline.platform.hub.audience import Audience
from paceline.platform.hub.first_weights import first_target, merging_rule
from paceline.platform.hub.routes import PRIVATE_PATHS, hub_app
from paceline.platform.hub.service import HubService
from paceline.platform.hub.target import TargetWeights
from paceline.platform.hub.wire import size_limit
from paceline.platform.planning.pairings import check_for_training, check_pairings
from paceline.platform.planning.resolve import preferring_actors, resolve
from paceline.platform.runtimes.assembly import evaluation_factory
from paceline.platform.storage.folder import locate, open_for_writing, slug
from paceline.platform.training.evaluation_schedule import EvaluationRules
from paceline.platform.training.machine_check import check_tracking
from paceline.platform.training.opening import open_session
from paceline.web.access import AccessControl, read_token
from paceline.web.server import describe_link, listen, serving, url_of

HUB_LIMITS = ("run.steps", "run.seconds", "run.target_return")


def main(argv: list[str]) -> None:
    started = time.monotonic()
    description = "Merge workers' weights. Other arguments choose what they learn, as for `paceline train`."
    parser = Parser(prog="paceline hub", description=description, allow_abbrev=False)
    add_address(parser, port=8471)
    parser.add_argument(
        "--tau", type=float, default=0.5, help="an upload's share in an average (default: 0.5)"
    )
    parser.add_argument(
        "--merge",
        choices=("average", "add"),
        default="average",
        help="average the workers' weights, or add up their changes (default: average)",
    )
    arguments, rest = parser.parse_known_args(argv)
    if not 0 < arguments.tau <= 1:
        raise UsageError(f"--tau {arguments.tau} is not allowed: it should be above 0 and at most 1.")
    token, command = read_token("The hub") or "", parse_command_line(rest)
    plan = resolve(preferring_actors(plain_values(compose(command, command.overrides))))
    config = plan.config
    # The limits in defaults and presets are sized for a single run, whereas a hub is meant to keep running.
    asked = {override.lstrip("+").partition("=")[0] for override in command.overrides}
    ignored = [key for key in HUB_LIMITS if attrgetter(key)(config) is not None and key not in asked]
    # The name holds no date, so that a hub that is started again finds its state.
    default_dir = "runs/" + slug(f"hub_{config.algo.name}_{config.env.id}")
    location = locate(config.run.dir or default_dir, "hub")
    plan = plan.with_settings({"run.dir": location} | dict.fromkeys(ignored))
    check_pairings(plan, "hub")
    check_for_training(plan)
    check_tracking(plan)

    with (
        listen(arguments.host, arguments.port) as listener,
        open_for_writing(location, resume=True) as folder,
        ExitStack() as server,  # The server outlasts the session, so that an open page sees the summary.
        open_session(folder, plan, started, "hub") as session,
    ):
        plan, config = session.plan, session.plan.config
        rule = merging_rule(arguments.merge, arguments.tau, config.algo, plan.task)
        saved = (session.state or {}).get("hub") or first_target(plan, session.state, session.stop)
        assignment = describe_assignment(plan, session.progress.run_id)
        target = TargetWeights(rule=rule, assignment=assignment["id"], **saved)
        rules = EvaluationRules.of(config)
        service = HubService(
            config.run, rules, evaluation_factory(plan), config.checkpoint.seconds, session, target
        )
        service.save()
        limit = f"Uploads may have up to {size_limit(target.arrays):,} bytes."
        session.tracker.notice(
            Notice(f"Hub at {url_of(listener)} with {target.version:,} merges so far. {limit}")
        )
        print(describe_link(listener, token), flush=True)  # A notice would store the key in the folder.
        if ignored:
            keys = " or ".join(ignored)
            session.tracker.notice(Notice(f"A hub stops at {keys} only if that is on its command line."))
        audience = Audience(hub_app(folder.path, target, assignment, service))
        server.enter_context(serving(AccessControl(audience, token, arguments.host, PRIVATE_PATHS), listener))
        server.callback(audience.wait)
        service.run()
