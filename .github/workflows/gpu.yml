name: GPU
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      pin:
        description: Replace the runner's baseline
        type: boolean
permissions:
  contents: read

jobs:
  gpu:
    # Code from forks must not run on our own machine.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    timeout-minutes: 90
    # Two jobs on one GPU would spoil each other's times.
    concurrency: gpu
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - run: ci/gpu
      - uses: ./
        with:
          command: target/gpu/rankproof
          baseline: ${{ runner.tool_cache }}/rankproof-baseline
          pin: ${{ inputs.pin || false }}
      - if: github.event_name != 'workflow_dispatch'
        run: ci/bench-compare "$BASE"
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
          RANKPROOF_BACKEND: cuda
          RANKS: "1"
