name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: wheels-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  wheel:
    name: ${{ matrix.machine }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { machine: linux-x86_64, runner: ubuntu-24.04 }
          - { machine: linux-aarch64, runner: ubuntu-24.04-arm }
          - { machine: macos-arm64, runner: macos-15 }
          - { machine: macos-x86_64, runner: macos-15-intel }
          # Its image has MinGW-w64's g++ on PATH.
          - { machine: windows-x86_64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Build and check the wheel, as pyproject.toml says
        run: pipx run cibuildwheel==4.3.5 --output-dir dist
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: wheel-${{ matrix.machine }}
          path: dist/*.whl
          if-no-files-found: error
