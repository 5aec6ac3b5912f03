name: pytest-trt
description: Check that TensorRT engines load, run and keep their binding contract.

inputs:
  engine:
    description: Engine files, folders or globs, one a line. NAME=PATH names a model.
  onnx:
    description: ONNX files, folders or globs, one a line. With neither input, every configured model is checked.
  build:
    description: trtexec's flags for the ONNX models.
  against:
    description: >-
      A git ref whose snapshots the change is judged against as well. `auto` fetches the base branch
      of a pull request or a merge queue, and is no ref for other events. `none` turns it off.
    default: auto
  gpu:
    description: '`required`, or `optional` for a runner with no GPU.'
    default: required
  report:
    description: Where the JSON report is written.
    default: trt-report.json
  args:
    description: More pytest arguments, one a line.
  working-directory:
    description: The project's folder.
    default: .
  python:
    description: The Python in which pytest-trt and your TensorRT are installed.
    default: python3

outputs:
  verdict:
    description: '`passed`, `incomplete` or `failed`.'
    value: ${{ steps.check.outputs.verdict }}

runs:
  using: composite
  steps:
    # Inputs reach the scripts as variables, never as script text.
    - id: ref
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        AGAINST: ${{ inputs.against }}
        QUEUE_BASE: ${{ github.event.merge_group.base_ref }}
      run: |
        ref=$AGAINST
        base=${GITHUB_BASE_REF:-${QUEUE_BASE#refs/heads/}}
        if [[ -z $ref ]]; then
          echo "::error::The input 'against' is empty. Give a git ref, auto or none."
          exit 1
        elif [[ $ref == auto && -n $base ]]; then
          ref=origin/$base
          # A self-hosted runner keeps its checkout, so a ref that is there may be stale.
          depth=()
          if [[ $(git rev-parse --is-shallow-repository) == true ]]; then depth=(--depth=1); fi
          git fetch --quiet --no-tags "${depth[@]}" origin "+refs/heads/$base:refs/remotes/$ref"
        elif [[ $ref == auto || $ref == none ]]; then
          ref=
        fi
        echo "ref=$ref" >>"$GITHUB_OUTPUT"

    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ENGINE: ${{ inputs.engine }}
        ONNX: ${{ inputs.onnx }}
        BUILD: ${{ inputs.build }}
        REF: ${{ steps.ref.outputs.ref }}
        GPU: ${{ inputs.gpu }}
        REPORT: ${{ inputs.report }}
        ARGS: ${{ inputs.args }}
        PYTHON: ${{ inputs.python }}
      run: |
        if [[ $REPORT != *.json ]]; then
          echo "::error::The input 'report' has to end in .json. Add other reports through 'args'."
          exit 1
        fi
        options=()
        each_line() {
          while read -r line; do
            line=${line%$'\r'}
            if [[ -n $line ]]; then options+=("$1$line"); fi
          done <<<"$2"
        }
        each_line --trt-engine= "$ENGINE"
        each_line --trt-onnx= "$ONNX"
        if [[ ${#options[@]} == 0 ]]; then options+=(--trt); fi
        if [[ -n $BUILD ]]; then options+=("--trt-build=$BUILD"); fi
        if [[ -n $REF ]]; then options+=("--trt-against=$REF"); fi
        each_line "" "$ARGS"

        rm -f -- "$REPORT"
        status=0
        "$PYTHON" -m pytest --trt-only --trt-require-all "--trt-gpu=$GPU" "--trt-report=$REPORT" \
          "${options[@]}" || status=$?

        # pytest also exits with 0 when it checks nothing, say with --version in addopts.
        verdict=failed
        if [[ $status == 0 && -f $REPORT ]]; then
          verdict=$("$PYTHON" -c 'import json, sys; print(json.load(sys.stdin.buffer)["verdict"])' <"$REPORT")
        elif [[ $status == 0 ]]; then
          echo "::error::pytest wrote no report, so nothing was verified."
        fi
        echo "verdict=$verdict" >>"$GITHUB_OUTPUT"
        [[ $verdict != failed ]]
