name: GPU
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  gpu:
    # Code from forks must not run on our own machine.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: ci/gpu
      - run: ci/bench-compare "$BASE"
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
          RANKPROOF_BACKEND: cuda
          RANKS: "1"
