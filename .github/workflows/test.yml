name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make .venv/torch.stamp
        env:
          PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }} # if set, it saves fetching CUDA
      - run: make test docs wheel
        env:
          TEMPGEN_TEST_TORCH: 1
