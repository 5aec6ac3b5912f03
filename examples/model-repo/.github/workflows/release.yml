# Before a release: every check on the GPU, judged against the previous release's snapshots.
# The artifact `release` holds the very engines that passed, their manifests and the report.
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
    env:
      PYTEST_TRT_LIBRARY: tensorrt  # The one that production uses. Without it, the job fails.
    steps:
      - uses: actions/checkout@v5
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
      - name: Install beside the runner's own TensorRT
        run: |
          python3 -m venv --clear --system-site-packages .venv
          .venv/bin/pip install -r requirements.txt
      - run: .venv/bin/python export.py
      - uses: YOUR-ORG/pytest-trt@main
        with:
          python: .venv/bin/python
          against: ${{ steps.previous.outputs.tag }}
          args: --trt-save=release
      - name: Hold the saved engines to the hashes in the report
        run: |
          cp trt-report.json release/
          cd release
          ../.venv/bin/python - >SHA256SUMS <<'PYTHON'
          import json, os
          for saved in json.load(open("trt-report.json", "rb"))["saved"]:
              print(saved["sha256"], os.path.basename(saved["file"]), sep="  ")
          PYTHON
          sha256sum --check --strict SHA256SUMS
      - name: Verify the engine by its manifest, as production will
        run: .venv/bin/pytest-trt verify release/detector.engine --onnx=build/detector.onnx
      - uses: actions/upload-artifact@v6
        with:
          name: release
          path: release/
          if-no-files-found: error
      - uses: actions/upload-artifact@v6
        if: ${{ failure() }}
        with:
          name: trt-report
          path: trt-report.json
