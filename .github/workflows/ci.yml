name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  wheels:
    name: wheels and tests on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install cibuildwheel uv
      - run: python -m cibuildwheel --output-dir wheelhouse
      - name: Install the wheel, with torch's CPU build
        run: |
          wheel=$(echo wheelhouse/*-cp312-*.whl)
          uv pip install --system --torch-backend cpu "runner[test] @ ./$wheel"
      - run: python -m runner doctor --check
      - run: python -m pytest
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  checks:
    name: lint, sanitizers and other compilers
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: |
          sudo apt-get update
          sudo apt-get install -y clang g++-aarch64-linux-gnu qemu-user g++-mingw-w64-x86-64-posix
      - run: make lint sanitize targets
