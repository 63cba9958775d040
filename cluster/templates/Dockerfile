# One image for the head, the workers and the MLflow server, so that their versions match. From the repository's root:
#   docker build --file cluster/templates/Dockerfile --tag REGISTRY/causal-sweeps:0.1.0 .
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget, and the cluster launcher's autoscaler rsync and ssh.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/causal-sweeps
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY causal_tasks causal_tasks
COPY cluster cluster
COPY dashboards dashboards
COPY sweeps sweeps
# Add the libraries that your own methods import. The autoscaler needs boto3 and cryptography on AWS.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt . "psycopg[binary]" boto3 cryptography

RUN useradd --create-home --uid 1000 ray && install --directory --owner ray /data
USER 1000
WORKDIR /home/ray
ENV HOME=/home/ray \
    CAUSAL_SWEEPS_JOBS=/data/jobs \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0
