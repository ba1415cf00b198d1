# For `ray job submit --runtime-env cluster/runtime-env.yaml`, from the root of the checkout.
# The code travels with the job. Its dependencies must already be on every node.
working_dir: .
# Beside what .gitignore names.
excludes: [/benchmarks/, /docs/, /tests/]
env_vars:
  # Seconds between `ray job stop`'s SIGTERM and its SIGKILL. Ray's 3 are too few to save replay.
  RAY_JOB_STOP_WAIT_TIME_S: "300"
  # No secrets here: Ray shows a job's runtime env to everyone who can list jobs.
  # Give WANDB_API_KEY and S3 credentials to the head's own environment.
