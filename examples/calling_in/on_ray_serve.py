"""Runs a stored policy on Ray Serve: python on_ray_serve.py RUN [PORT] [REPLICAS]

It needs `pip install 'ray[serve]'`. Ray Serve spreads calls over the replicas whatever their session, so a
policy with memory or stacked frames needs exactly one.
"""

import sys
from pathlib import Path

import ray
from ray import serve

import paceline


def main(run_dir: str, port: str = "8000", replicas: str = "1") -> None:
    location = run_dir if "://" in run_dir else Path(run_dir).resolve()

    def build_app():  # Each replica calls this, and so loads the policy itself.
        return paceline.policy_app(location)

    # A replica batches the calls that it holds at once, and Ray Serve's default would allow only five.
    policy = serve.deployment(
        serve.ingress(build_app)(), num_replicas=int(replicas), max_ongoing_requests=256
    )
    ray.init(include_dashboard=False)
    serve.start(http_options={"host": "127.0.0.1", "port": int(port)})
    serve.run(policy.bind(), blocking=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
