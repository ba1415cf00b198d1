"""`paceline export`: writes a run's policy as ONNX."""

from pathlib import Path

from paceline.platform.cli.arguments import Parser, add_run
from paceline.platform.cli.outputs import check_output, write_output
from paceline.platform.config.extras import require_extra
from paceline.platform.config.overrides import parse_overrides
from paceline.platform.deploy.saved_policy import CODE_KEYS, Which, load_policy


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline export", description="Write a run's policy as ONNX.")
    add_run(parser, "algo.encoder=module:Class, if your class has moved")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--policy", metavar="NAME", help="which policy of a multi-agent run, if it has several"
    )
    arguments = parser.parse_intermixed_args(argv)
    require_extra("export", "onnxscript", "paceline export")
    check_output(arguments.out, "--out")
    which = Which(arguments.best, arguments.checkpoint, arguments.policy)
    policy = load_policy(arguments.run_dir, which, parse_overrides(arguments.overrides, CODE_KEYS))

    from paceline.platform.deploy.export import to_onnx

    write_output(arguments.out, to_onnx(policy))
