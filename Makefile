PYTHON ?= python3
BIN := .venv/bin

.PHONY: test triton triton-agreement oldest lint demo generate picture

# The tests start thousands of processes, which must not each compile the source.
test: .venv/installed
	$(BIN)/python -m compileall -q pytest_trt tests/support
	$(BIN)/pytest -n auto $(ARGS)

# The real Triton server. Without it, the tests that ask it skip.
triton: .venv-triton/installed

.venv-triton/installed: tests/support/triton_server.py tests/support/triton_backend.c | .venv/installed
	$(BIN)/python tests/support/triton_server.py

triton-agreement: .venv/installed triton
	$(BIN)/python benchmarks/triton_agreement.py $(ARGS)

# The lower ends of what is supported.
OLDEST ?= python3.10
oldest:
	$(OLDEST) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable '.[dev]' 'pytest==8.0.*' 'tensorrt-rtx==1.4.*'
	.venv-oldest/bin/pytest -n auto $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: .venv/installed
	cd examples/quickstart && ../../$(BIN)/python export.py && ../../$(BIN)/pytest -v \
		--trt-onnx=classifier.onnx --trt-gpu=optional \
		--trt-build='--minShapes=images:1x3x32x32 --optShapes=images:8x3x32x32 --maxShapes=images:16x3x32x32'

# Rewrites the files that are derived from the code: schemas/ and tables in docs/reference/.
generate: .venv/installed
	$(BIN)/python tools/generate.py

# The README's picture: the report of the example, built with a narrower profile.
picture: .venv/installed
	cd examples/quickstart && ../../$(BIN)/python export.py && ! ../../$(BIN)/pytest -q --trt-only \
		--trt-onnx=classifier.onnx --trt-gpu=optional --trt-report=../../.venv/report.html \
		--trt-build='--minShapes=images:1x3x32x32 --optShapes=images:8x3x32x32 --maxShapes=images:12x3x32x32'
	chromium --headless --no-sandbox --hide-scrollbars --window-size=1000,900 \
		--screenshot=docs/report.png .venv/report.html

.venv/installed: pyproject.toml tests/plugins.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target .venv/plugins -r tests/plugins.txt
	touch $@
