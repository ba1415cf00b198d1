"""What can be checked of the deployment files without starting anything."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.config.validation import parse_config

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "cluster"

# Some of the fields of KubeRay's ray.io/v1 types, with the type of each value.
GROUP_FIELDS = {"rayStartParams": dict, "template": dict}
KUBERAY_FIELDS = {
    "RayJobSpec": {
        "activeDeadlineSeconds": int,
        "backoffLimit": int,
        "entrypoint": str,
        "rayClusterSpec": dict,
        "runtimeEnvYAML": str,
        "shutdownAfterJobFinishes": bool,
        "submissionMode": str,
        "ttlSecondsAfterFinished": int,
    },
    "RayClusterSpec": {
        "authOptions": dict,
        "enableInTreeAutoscaling": bool,
        "headGroupSpec": dict,
        "rayVersion": str,
        "workerGroupSpecs": list,
    },
    "HeadGroupSpec": GROUP_FIELDS,
    "WorkerGroupSpec": {
        **GROUP_FIELDS,
        "groupName": str,
        "replicas": int,
        "minReplicas": int,
        "maxReplicas": int,
    },
}


def load(name):
    return yaml.safe_load((CLUSTER / name).read_text())


def train_arguments(name):
    text = load(name)["spec"]["entrypoint"] if name == "rayjob.yaml" else (CLUSTER / name).read_text()
    joined = re.sub(r"\\\n#?", " ", text)
    lines = re.findall(r"(?:-m paceline train|sbatch .* cluster/slurm\.sh) (.*)", joined)
    return [[word for word in shlex.split(line) if word not in ("$@", "&")] for line in lines]


@pytest.mark.parametrize("name", ["README.md", "autoscaler.yaml", "rayjob.yaml", "slurm.sh"])
def test_train_commands_are_accepted(name):
    commands = train_arguments(name)
    assert commands
    for arguments in commands:
        command = parse_command_line(arguments)
        config = parse_config(plain_values(compose(command, command.overrides)))
        assert config.run.resume or config.run.dir is None


@pytest.mark.parametrize("name", ["node.sh", "slurm.sh"])
def test_scripts_pass_shellcheck(name):
    shellcheck = shutil.which("shellcheck", path=Path(sys.executable).parent) or shutil.which("shellcheck")
    if not shellcheck:
        pytest.skip("needs shellcheck")
    done = subprocess.run([shellcheck, CLUSTER / name], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_autoscaler_file_fits_rays_schema():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(load("autoscaler.yaml"))
    validate_config(config)
    assert not config["head_setup_commands"] + config["worker_setup_commands"]
    assert config["auth_mode"] == "token"
    head = config["available_node_types"][config["head_node_type"]]
    assert "InstanceMarketOptions" not in head["node_config"], "a spot head takes the driver with it"
    assert head["resources"]["GPU"] == 1 and "--gpus all" in config["docker"]["head_run_options"]


def test_runtime_envs_are_valid():
    from ray.runtime_env import RuntimeEnv

    for fields in load("runtime-env.yaml"), yaml.safe_load(load("rayjob.yaml")["spec"]["runtimeEnvYAML"]):
        assert set(fields) <= RuntimeEnv.known_fields  # Ray takes any other key for a plugin's
        assert int(RuntimeEnv(**fields).env_vars()["RAY_JOB_STOP_WAIT_TIME_S"]) > 3


def test_rayjob_uses_kuberays_fields():
    job = load("rayjob.yaml")["spec"]
    cluster = job["rayClusterSpec"]
    groups = [("HeadGroupSpec", cluster["headGroupSpec"])]
    groups += [("WorkerGroupSpec", group) for group in cluster["workerGroupSpecs"]]
    for kind, spec in [("RayJobSpec", job), ("RayClusterSpec", cluster), *groups]:
        assert {key: type(value) for key, value in spec.items()}.items() <= KUBERAY_FIELDS[kind].items()
    assert all(isinstance(value, str) for _, group in groups for value in group["rayStartParams"].values())
    assert cluster["authOptions"] == {"mode": "token"}
    assert f"ARG RAY_VERSION={cluster['rayVersion']}\n" in (CLUSTER / "Dockerfile").read_text()


def test_dockerfile_copies_what_the_build_context_has():
    lines = re.findall(r"^COPY (.*) \S+$", (CLUSTER / "Dockerfile").read_text(), re.MULTILINE)
    sources = set(" ".join(lines).split())
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in sources)


def test_dockerfile_names_real_extras():
    named = set(",".join(re.findall(r"EXTRAS=(\S+)", (CLUSTER / "Dockerfile").read_text())).split(","))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert named <= set(project["optional-dependencies"])
