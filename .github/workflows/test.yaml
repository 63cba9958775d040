name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # Tests that need these skip without them.
      - run: >-
          sudo apt-get update && sudo apt-get install --yes --no-install-recommends
          lmodern strace texlive-fonts-recommended texlive-latex-recommended
      - run: make test
      - run: make test-slow
