"""The command that a remedy offers.

It is made from our own options. The command line as typed may hold any plugin's secrets.
"""

from __future__ import annotations

import shlex
from pathlib import Path

from pytest_trt.settings.options import Options
from pytest_trt.trtexec import public_flags


def loading_words(options: Options) -> list[str]:
    """Return the options that decide how a model is built and loaded."""
    words = [] if options.build is None else [f"--trt-build={public_flags(options.build)}"]
    words += [f"--trt-plugin={_typed(options, plugin)}" for plugin in options.plugins]
    return words + (["--trt-allow-host-code"] if options.allow_host_code else [])


def update_command(options: Options) -> str:
    """Return the command that writes the snapshots of this run's models."""
    words = ["pytest", *(["--trt"] if options.configured else [])]
    words += [f"--trt-model={name}" for name in options.models]
    words += [f"--trt-{selector}={pattern}" for selector, pattern in options.patterns]
    words += loading_words(options)
    if options.snapshot_dir:
        words.append(f"--trt-snapshot-dir={_typed(options, options.snapshot_dir)}")
    words += ["--trt-gpu=optional"] if options.gpu_optional else []
    return shlex.join([*words, "--trt-update"])


def _typed(options: Options, path: Path) -> Path:
    return path.relative_to(options.start) if path.is_relative_to(options.start) else path
