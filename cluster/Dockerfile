# One image for heads and workers. From the root of the checkout:
#
#   docker build -f cluster/Dockerfile -t paceline --build-arg EXTRAS=mujoco,s3 --build-arg APT=torcs .
#
# PyPI's torch brings its own CUDA libraries, so a GPU host needs only the driver and the container toolkit.
FROM python:3.11-slim-bookworm

ARG APT=""
# The autoscaler needs ssh and rsync, and KubeRay's health probes need wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client procps rsync wget ${APT} \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=atari,s3,sweep
ARG RAY_VERSION=2.61.0
COPY pyproject.toml README.md LICENSE /opt/paceline/
COPY paceline /opt/paceline/paceline
# boto3 is for the autoscaler. It is resolved with the rest because s3fs pins the botocore that they share.
RUN pip install --no-cache-dir "/opt/paceline[${EXTRAS}]" "ray==${RAY_VERSION}" boto3

ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
WORKDIR /root
CMD ["paceline", "--help"]
