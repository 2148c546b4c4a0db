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
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --component clippy,rustfmt
      - run: go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7 && echo "$HOME/go/bin" >>"$GITHUB_PATH"
      - run: .ci/run

  mpich:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN"
      - run: ci/mpich

  speed:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN"
      - run: ci/bench-compare "$BASE"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}

  installs:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN"
      - run: ci/installs
      - run: ci/symbols

  nix:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - uses: cachix/install-nix-action@v31
      - run: nix develop -c cargo test

  image:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: ci/container
        env:
          REGISTRY: "yes"
