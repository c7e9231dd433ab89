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
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # For the runs on the newest Django and the lowest versions. python3 stays 3.11.
      - id: newest
        uses: actions/setup-python@v5
        with:
          python-version: "3.14"
          update-environment: false
      - run: .ci/run
        env:
          NEWEST_PYTHON: ${{ steps.newest.outputs.python-path }}
