name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: cpu, script: .ci/run }
          - { name: arm, script: tools/arm/check }
    runs-on: ubuntu-24.04
    # The system that these scripts are tried on. Without an init, Bazel waits for servers that nobody reaps.
    container:
      image: debian:12
      options: --init
    timeout-minutes: 90
    steps:
      - name: Install Python, g++ and git
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends ca-certificates g++ git python3-dev python3-venv xz-utils
          # The checkout belongs to the runner's user, and the container runs as root.
          git config --global safe.directory '*'
        env:
          DEBIAN_FRONTEND: noninteractive
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: ${{ matrix.script }}
        env:
          PIP_NO_CACHE_DIR: "1" # It would take 3 GB of the runner's small disk.
