# Needs BuildKit. docs/install.md lists the arguments.
ARG BUILD_IMAGE=rust:1.100.0-bookworm
ARG RUNTIME_IMAGE=debian:12.11-slim
ARG MPI=openmpi
ARG CUDA=12

FROM ${BUILD_IMAGE} AS toolchain
ARG MPI
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then \
      cp /run/secrets/ca /usr/local/share/ca-certificates/extra.crt && update-ca-certificates; \
    fi
RUN apt-get update \
 && apt-get install -y --no-install-recommends build-essential "lib${MPI}-dev" libclang-dev python3-pip \
 && rm -rf /var/lib/apt/lists/*
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt

FROM toolchain AS cuda
ARG CUDA
COPY packaging/cuda-${CUDA}.txt /tmp/wheels.txt
RUN python3 -m pip install --no-cache-dir --no-deps --target /tmp/wheels --requirement /tmp/wheels.txt \
 && mkdir -p /opt/cuda/lib \
 && for name in nvrtc nvrtc-builtins cublas cublasLt cufft cusparse nccl nvJitLink; do \
      mv /tmp/wheels/nvidia/*/lib/lib$name.so.* /opt/cuda/lib || exit; \
    done \
 && mv /tmp/wheels/*.dist-info /opt/cuda \
 && rm -rf /tmp/wheels

# Runs the tests and ci/bench-compare on a checkout that is mounted at /src.
FROM cuda AS dev
RUN echo /opt/cuda/lib >/etc/ld.so.conf.d/cuda.conf && ldconfig && git config --system safe.directory /src
ENV CARGO_TARGET_DIR=/target NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /src
CMD ["ci/test"]

FROM toolchain AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/cli --root /opt/rankproof --target-dir /tmp/target && rm -rf /tmp/target

FROM ${RUNTIME_IMAGE} AS runtime
ARG MPI
RUN apt-get update \
 && apt-get install -y --no-install-recommends "$([ "$MPI" = openmpi ] && echo openmpi-bin || echo "$MPI")" \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home --home-dir /tmp rankproof
COPY --from=cuda /opt/cuda /opt/cuda
RUN echo /opt/cuda/lib >/etc/ld.so.conf.d/cuda.conf && ldconfig
COPY --from=build /opt/rankproof/bin/rankproof /usr/local/bin/
# NVIDIA_VISIBLE_DEVICES stays unset: the container gets only the GPUs that `--gpus` names.
ENV HOME=/tmp NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /tmp
ENTRYPOINT ["rankproof"]
CMD ["run"]
