name: Devices

# Not pull_request, which would run a fork's code on our machines. A push covers this repository's own branches.
on:
  push:
    branches: ["**"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: devices-${{ github.ref == 'refs/heads/main' && github.sha || github.ref }}
  cancel-in-progress: true

# A job without a runner would wait for a day and then fail, so a repository's variable turns each one on.
jobs:
  gpu:
    if: vars.HAS_GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, x64, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: tools/test --config=gpu --keep_going

  edgetpu:
    if: vars.HAS_EDGETPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, x64, edgetpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: tools/test --config=edgetpu --keep_going

  npu:
    if: vars.HAS_NPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, x64, npu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: tools/test --config=npu --keep_going
