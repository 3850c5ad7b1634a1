# From the repository's root: docker build --file cluster/Dockerfile --tag REGISTRY/causalchapter .
FROM python:3.14-slim-trixie

# KubeRay's probes use wget; Triton compiles with gcc; METEOR needs Java; Ray's VM autoscaler needs ssh and rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential default-jre-headless \
        openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE NOTICE /src/
COPY causalchapter /src/causalchapter
COPY actors /src/actors
COPY jobs /src/jobs
# PyTorch's wheels include CUDA. The host needs only NVIDIA's driver and container toolkit.
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[vllm,nf4]' && rm -rf /src

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# Ray's VM launcher reads HOME from the image, and without it mounts the token under /root.
ENV HOME=/home/ray \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
