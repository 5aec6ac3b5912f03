"""Hold the verdict with no GPU to real parsers, on all of ONNX's node tests.

    python benchmarks/node_tests/agreement.py [--show]

TensorRT-RTX's parser is asked here. The verdicts of TensorRT 8.5's were recorded on a GPU: write
the models with `cases.write`, run parse.py there, and keep its output as tensorrt-8.5.3.1.json.xz.
Each model is built with --fp16, so that no engine of TensorRT-RTX decides.
"""

import json
import lzma
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import cases
import parse

from pytest_trt.catalog import asked_for
from pytest_trt.facts.base import TrtError
from pytest_trt.graph.bindings.derive import derive
from pytest_trt.graph.features import list_features
from pytest_trt.rules.target.nodes import judge_nodes
from pytest_trt.trtexec import parse_flags

RECORDED = "tensorrt-8.5.3.1.json.xz"
WRONG = "target-computes-wrongly"


def verdict(setting, path):
    """Return each finding's rule and message, as the `build` item comes to them."""
    release, with_parser = setting
    release, options = release and asked_for(release), parse_flags("--fp16")
    try:
        features = list_features(path, options, with_parser=with_parser)
        findings = judge_nodes(features, release, strongly_typed=False)
        if not findings:
            bad = derive(path, options, release and release[0], has_plugins=False).bad_points
            return [("not-ready", point.log[0]) for point in bad]
    except TrtError as error:
        return [("build-failed", str(error))]
    return [(finding.rule, " ".join((finding.message, *finding.log))) for finding in findings]


def compare(title, real, ours):
    ours = {name: found for name, found in ours.items() if name in real}
    wrong = {name for name, found in ours.items() if {rule for rule, _ in found} == {WRONG}}
    refused = {name for name in ours if real[name]}
    missed = {name for name in refused if not ours[name]}
    alarms = {name for name in ours.keys() - refused - wrong if ours[name]}
    print(
        f"{title}: agree on {1 - len(missed | alarms) / len(ours):.1%} of {len(ours):,}. "
        f"Passed {len(missed)} of {len(refused):,} refused ({len(missed) / len(refused):.1%}). "
        f"Failed {len(alarms)} that it takes, and {len(wrong - refused)} that it takes and misreads."
    )
    for name in sorted(missed | alarms) if "--show" in sys.argv else ():
        print(
            f"  {'missed' if name in missed else 'alarm'} {name}: {real[name] or ours[name][0]!r}"
        )


def main():
    recorded = json.loads(lzma.decompress(Path(__file__).with_name(RECORDED).read_bytes()))
    with tempfile.TemporaryDirectory() as name:
        cases.write(folder := Path(name))
        rtx = parse.verdicts("tensorrt_rtx", folder)
        print(f"onnx {version('onnx')}, TensorRT-RTX {version('tensorrt_rtx')}")
        for title, real, release in (("8.5", recorded, "8.5"), ("RTX", rtx, None)):
            for with_parser in (True, False):
                ours = parse.verdicts((release, with_parser), folder, verdict)
                compare(f"{title}, {'with' if with_parser else 'without'} RTX's parser", real, ours)


if __name__ == "__main__":
    main()
