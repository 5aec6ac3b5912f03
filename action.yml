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
      A git ref whose snapshots the change is judged against as well. `auto` is the commit that a
      pull request or a merge queue's entry is merged onto, and no ref for other events. `none` turns it off.
    default: auto
  gpu:
    description: '`required`, or `optional` for a runner with no GPU.'
    default: required
  tests:
    description: "`true` also runs the repository's own tests, which can use the trt fixtures."
    default: 'false'
  reuse:
    description: >-
      `true` judges unchanged engines by their bindings and outputs from earlier runs, and keeps those in
      the repository's Actions cache.
    default: 'false'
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
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
      run: |
        case $AGAINST in
          "") echo "::error::The input 'against' is empty. Give a git ref, auto or none."; exit 1 ;;
          none) ref= ;;
          auto) ref=${QUEUE_BASE:-$PULL_BASE} ;;
          *) ref=$AGAINST ;;
        esac

        # In a container, the checkout belongs to the runner's user, and git refuses to read it.
        # actions/checkout trusts it for its own step only.
        if [[ -n $ref ]] && ! git rev-parse --git-dir &>/dev/null; then
          workspace=$(realpath "$GITHUB_WORKSPACE")
          root=$(pwd -P)
          while [[ $root == "$workspace"/* && ! -e $root/.git ]]; do root=${root%/*}; done
          if [[ $root/ != "$workspace"/* || ! -e $root/.git ]] || ! command -v git >/dev/null; then
            echo "::error::'against' needs a git checkout in the workspace. In a container, install git before actions/checkout."
            exit 1
          fi
          git config --global --add safe.directory "$root"
        fi

        if [[ $AGAINST == auto && -n $ref ]]; then
          # A shallow clone hides a commit's parents, except in the commit's own text.
          mapfile -t parents < <(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p')
          # Only GitHub's merge commit has the base first. The branch may end in a merge of its own.
          if [[ -n $PULL_HEAD && ${parents[1]-} == "$PULL_HEAD" ]]; then ref=${parents[0]}; fi
          if ! git cat-file -e "$ref" 2>/dev/null; then
            depth=()
            if [[ $(git rev-parse --is-shallow-repository) == true ]]; then depth=(--depth=1); fi
            git fetch --quiet --no-tags "${depth[@]}" origin "$ref"
          fi
        fi
        echo "ref=$ref" >>"$GITHUB_OUTPUT"

    - id: store
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: |
        folder=${PYTEST_TRT_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/pytest-trt}
        echo "path=$(realpath -m -- "${folder/#\~\//$HOME/}/facts")" >>"$GITHUB_OUTPUT"

    # A cache cannot be changed, so each run saves a new one, and starts from the newest.
    - if: inputs.reuse == 'true'
      uses: actions/cache/restore@v5
      id: restored
      with:
        path: ${{ steps.store.outputs.path }}
        key: pytest-trt-${{ github.job }}-${{ strategy.job-index }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: pytest-trt-${{ github.job }}-${{ strategy.job-index }}-

    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # The prefix keeps these from replacing variables that the repository's tests read.
      env:
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_ONNX: ${{ inputs.onnx }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_REF: ${{ steps.ref.outputs.ref }}
        INPUT_GPU: ${{ inputs.gpu }}
        INPUT_TESTS: ${{ inputs.tests }}
        INPUT_REUSE: ${{ inputs.reuse }}
        INPUT_REPORT: ${{ inputs.report }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_PYTHON: ${{ inputs.python }}
      run: |
        if [[ $INPUT_REPORT != *.json ]]; then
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
        each_line --trt-engine= "$INPUT_ENGINE"
        each_line --trt-onnx= "$INPUT_ONNX"
        if [[ ${#options[@]} == 0 ]]; then options+=(--trt); fi
        if [[ -n $INPUT_BUILD ]]; then options+=("--trt-build=$INPUT_BUILD"); fi
        if [[ -n $INPUT_REF ]]; then options+=("--trt-against=$INPUT_REF"); fi
        case $INPUT_TESTS in
          true) ;;
          false) options+=(--trt-only) ;;
          *) echo "::error::The input 'tests' has to be true or false. Name tests in 'args'."; exit 1 ;;
        esac
        case $INPUT_REUSE in
          true) options+=(--trt-reuse) ;;
          false) ;;
          *) echo "::error::The input 'reuse' has to be true or false."; exit 1 ;;
        esac
        each_line "" "$INPUT_ARGS"

        rm -f -- "$(realpath -m -- "$INPUT_REPORT")"
        status=0
        "$INPUT_PYTHON" -m pytest --trt-require-all "--trt-gpu=$INPUT_GPU" "--trt-report=$INPUT_REPORT" \
          "${options[@]}" || status=$?

        # pytest also exits with 0 when it checks nothing, say with --version in addopts.
        verdict=failed
        if [[ $status == 0 && -f $INPUT_REPORT ]]; then
          verdict=$("$INPUT_PYTHON" -c 'import json, sys; print(json.load(sys.stdin.buffer)["verdict"])' <"$INPUT_REPORT")
        elif [[ $status == 0 ]]; then
          echo "::error::pytest wrote no report, so nothing was verified."
        fi
        echo "verdict=$verdict" >>"$GITHUB_OUTPUT"
        [[ $verdict != failed ]]

    # Also after a failure, which has deleted the passes that it disproves.
    - if: always() && inputs.reuse == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.store.outputs.path }}
        key: ${{ steps.restored.outputs.cache-primary-key }}
