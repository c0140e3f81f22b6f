name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    env:
      WATCHBILL_PYTHON_VERSION: ${{ matrix.python }}
    # The test cluster makes network and mount namespaces, which needs a privileged container.
    container:
      image: debian:12
      options: --privileged --init
    steps:
      - name: Install what the other steps need
        run: apt-get update -qq && apt-get install -qq bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory '*' && bash .ci/run
