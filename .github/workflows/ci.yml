# The targets that .ci/run makes, one to a runner: their environments do not fit on one disk.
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
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-isaaclab, test-mjlab, test-maniskill]
    env:
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Isaac Lab needs 3.12. The last one listed is python3.
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.12
            3.11
      - name: Make room for torch's CUDA libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Let the tests of several machines make network namespaces
        if: matrix.target == 'test'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install OSMesa, for videos. The runner has Chromium and iproute2.
        if: matrix.target == 'test'
        run: sudo apt-get update -qq && sudo apt-get install -qq --no-install-recommends libosmesa6
      - run: make ${{ matrix.target }}
