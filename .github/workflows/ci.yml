name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's packages. On Ubuntu, chromium is only a wrapper for a snap.
    container:
      image: python:3.11-bookworm
      options: --init --shm-size 1g
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # The runner's own builds of Python need a newer C library than this container has.
      # conda-forge's builds don't. The environment is never activated, so python3 stays 3.11.
      - id: newest
        uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: newest
          create-args: python=3.14
          init-shell: none
          generate-run-shell: false
      - run: .ci/run
        env:
          NEWEST_PYTHON: ${{ steps.newest.outputs.environment-path }}/bin/python3
