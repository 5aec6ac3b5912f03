"""`python -m pytest_trt` is the `pytest-trt` command."""

from pytest_trt.cli import main

raise SystemExit(main())
