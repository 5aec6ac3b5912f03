# Before a release: every check on the GPU, judged against the previous release's snapshots.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  gate:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          lfs: true
          persist-credentials: false
      - id: previous
        name: Find the previous release
        run: |
          earlier=$(git tag --list 'v*' --merged HEAD --no-contains HEAD --sort=-version:refname)
          tag=$(grep --invert-match --max-count=1 -e - <<<"$earlier" || true)  # No pre-release.
          echo "tag=${tag:-none}" >>"$GITHUB_OUTPUT"
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - run: .venv/bin/python export.py
      - uses: YOUR-ORG/pytest-trt@main
        with:
          python: .venv/bin/python
          against: ${{ steps.previous.outputs.tag }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: trt-report
          path: trt-report.json
