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

# The manifests with empty programs. They stay the same when a source changes, and so do the built dependencies.
FROM ${BUILD_IMAGE} AS manifests
COPY . /src
RUN cd /src && mkdir /manifests \
 && find . -name 'Cargo.*' -exec cp --parents --target-directory /manifests {} + \
 && find . -name lib.rs -o -path '*/src/main.rs' -o -path '*/benches/*.rs' -o -path '*/examples/*.rs' | while read -r file; do \
      echo 'fn main() {}' | install -D -m 644 /dev/stdin "/manifests/$file" || exit; \
    done

FROM toolchain AS build
WORKDIR /src
COPY --from=manifests /manifests .
RUN cargo build --quiet --release --locked --package rankproof 2>/tmp/log || { cat /tmp/log && false; }
COPY . .
# Cargo would take sources that are older than the empty programs for built.
RUN find crates -name '*.rs' -exec touch {} + && cargo build --release --locked --package rankproof

FROM cuda AS kernels
ARG ARCHITECTURES
COPY --from=build /src/target/release/rankproof /usr/local/bin/
RUN LD_LIBRARY_PATH=/opt/cuda/lib rankproof precompile /opt/kernels ${ARCHITECTURES:+--arch "$ARCHITECTURES"}

FROM ${RUNTIME_IMAGE} AS runtime
ARG MPI
RUN apt-get update \
 && apt-get install -y --no-install-recommends "$([ "$MPI" = openmpi ] && echo openmpi-bin || echo "$MPI")" \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home --home-dir /tmp rankproof
COPY --from=cuda /opt/cuda /opt/cuda
RUN echo /opt/cuda/lib >/etc/ld.so.conf.d/cuda.conf && ldconfig
COPY --from=kernels /opt/kernels /opt/kernels
COPY --from=build /src/target/release/rankproof /usr/local/bin/
COPY packaging/gate.sh /usr/local/bin/rankproof-gate
# NVIDIA_VISIBLE_DEVICES stays unset: the container gets only the GPUs that `--gpus` names.
ENV HOME=/tmp RANKPROOF_PRECOMPILED=/opt/kernels NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /tmp
ENTRYPOINT ["rankproof"]
CMD ["run"]

# For Kubeflow's MPI Operator, whose launcher reaches the workers through SSH.
FROM runtime AS mpijob
USER root
RUN apt-get update \
 && apt-get install -y --no-install-recommends openssh-server \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
 && usermod --home /home/rankproof --password '*' rankproof \
 && install -d -o rankproof /home/rankproof \
 && printf 'Port 2222\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n' >/etc/ssh/ssh_config.d/rankproof.conf
COPY packaging/sshd.sh /usr/local/bin/rankproof-sshd
USER 10001

FROM runtime
