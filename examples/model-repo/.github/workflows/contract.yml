# The gate with no GPU: judges the bindings of each ONNX model.
# It runs on GitHub's own runners with a read-only token, so pull requests from forks are safe.
name: Contract

on: [pull_request, merge_group]

permissions:
  contents: read

jobs:
  contract:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt tensorrt-rtx
      - run: python export.py
      - uses: YOUR-ORG/pytest-trt@main
        with:
          gpu: optional
