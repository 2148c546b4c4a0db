name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
env:
  RUSTUP_TOOLCHAIN: 1.100.1

jobs:
  tests:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --component clippy,rustfmt
      # It fetches actionlint and Open MPI 5.
      - uses: mamba-org/setup-micromamba@v2
      # Ubuntu forbids the user namespaces that some tests make.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  mpich:
    runs-on: ubuntu-24.04
    # The MPICH of Ubuntu 24.04 does not work with its own launcher.
    container:
      image: rust:1.100.0-bookworm
      options: --shm-size 1g
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN"
      - run: ci/mpich

  speed:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN"
      - run: ci/bench-compare "$BASE"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}

  installs:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN"
      - run: ci/installs
      - run: ci/symbols

  nix:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: cachix/install-nix-action@v31
      - run: nix flake check
      - run: nix develop -c cargo test
      - run: nix develop .#cuda -c cargo test --workspace --tests -- --ignored nvrtc_

  image:
    strategy:
      matrix:
        include: [{ cuda: 12, mpi: openmpi }, { cuda: 13, mpi: mpich }]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: ci/container
        env:
          REGISTRY: "yes"
          CUDA: ${{ matrix.cuda }}
          MPI: ${{ matrix.mpi }}
