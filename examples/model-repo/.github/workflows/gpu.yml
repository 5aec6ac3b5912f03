# Every check, on a self-hosted GPU runner.
#
# This is triggered by pushes, which only people with write access can make, so no fork's code reaches
# the runner through it. The result still shows on the branch's pull request. A fork can add a
# workflow of its own, so also require approval for outside contributors' workflows.
name: GPU

on:
  push:
    branches: ["**"]

permissions:
  contents: read

concurrency:
  group: gpu-${{ github.ref }}
  cancel-in-progress: true

jobs:
  engines:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    env:
      PYTEST_TRT_LIBRARY: tensorrt  # The one that production uses. Without it, the job fails.
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          lfs: true
          persist-credentials: false
      - id: base
        name: Find where this branch left the default one
        env:
          DEFAULT: ${{ github.event.repository.default_branch }}
        run: |
          commit=$(git merge-base HEAD "origin/$DEFAULT")
          echo "commit=$commit" >>"$GITHUB_OUTPUT"
      - name: Install beside the runner's own TensorRT
        run: |
          python3 -m venv --clear --system-site-packages .venv
          .venv/bin/pip install -r requirements.txt
      - run: .venv/bin/python export.py
      # Built engines stay in the runner's own cache folder. They hold the model's weights, and any
      # pull request could read them from the Actions cache.
      - uses: YOUR-ORG/pytest-trt@main
        with:
          python: .venv/bin/python
          against: ${{ steps.base.outputs.commit }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: trt-report
          path: trt-report.json
