name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

# A test that cannot run on a runner fails there.
env:
  SAMPAN_NO_SKIPS: "1"

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target:
          - test
          - test-gradients test-cpp test-fuzz test-cuda
          - test-pretrained test-browser
          - test-lowest
          - lint
          - docs
    steps:
      - uses: actions/checkout@v4
      - name: Allow the user namespace that confines mpirun
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}

  cuda:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.0-cudnn-devel-ubuntu24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: scripts/system-packages.sh make && make test-cuda-build

  # The runners have no copy of test-data's files, no GPU, and not always AVX-512.
  weekly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        target:
          - confirm-python2
          - fuzz
          - package-check
          - test-arm
          - test-hosts
          - test-kenlm
          - test-kills
          - test-kubernetes
          - test-large
          - test-no-avx
          - test-optimised
          - test-partition
          - test-soak
          - test-threads
          - test-torch
    steps:
      - uses: actions/checkout@v4
      - run: ${{ contains(fromJSON('["test-hosts", "test-partition"]'), matrix.target) && 'sudo' || '' }} make ${{ matrix.target }}

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Allow the user namespace that confines mpirun
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: make dist-check
      - uses: actions/upload-artifact@v4
        with:
          name: sdist-and-deb
          path: |
            dist/*.tar.gz
            dist/*.deb

  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: pipx run 'cibuildwheel>=3,<4' --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.runner }}
          path: dist/*.whl
