"""The recordings of real GPUs: what tells two questions apart, a missing answer, and pruning."""

import json
import lzma
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import values
from support.recordings import RTX, question

from pytest_trt.facts.requests import Case, Given
from pytest_trt.worker import protocol
from pytest_trt.worker.wire import pack

ROWS = np.arange(40, dtype=np.int32).reshape(10, 4)


def sample(arrays):
    np.savez("s.npz", **arrays)
    return protocol.Execute(Case(0, None, ("s.npz",)), False, None)


REQUESTS = {
    "sample": sample,
    "hook": lambda arrays: protocol.Execute(Case(0, "min", supplied=pack(arrays)), False, None),
    "execute": lambda arrays: protocol.Execute(Given(0, pack(arrays), ()), False, None),
    "measure": lambda arrays: protocol.Measure(Path(), (pack(arrays),), True, None),
    "serve": lambda arrays: protocol.Serve(Path(), "contexts", ((pack(arrays),),), None, 2, None),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_other_arrays_are_another_question(pytester, kind):
    swapped = ROWS[[0, 1, 2, 3, 5, 4, 6, 7, 8, 9]]
    feeds = [{"x": x} for x in (ROWS, swapped, ROWS.view(np.uint32), ROWS.reshape(4, 10))]
    asked = [question(REQUESTS[kind](feed)) for feed in (*feeds, {"z": ROWS}, feeds[0])]
    assert len(set(asked)) == 5
    assert asked[0] == asked[-1]


@pytest.mark.parametrize(
    ("shape", "seed", "checksum"),
    [((8, 8), 0, 0xD840EB73), ((256, 256), 0, 0x40DF7932), ((256, 256), 1, 0xAAA308FB)],
)
def test_the_weights_are_those_of_the_recorded_engines(shape, seed, checksum):
    assert zlib.crc32(values.weights(shape, seed).tobytes()) == checksum


@pytest.fixture
def suite(pytester):
    """Run one test file as the whole suite, on a small recording of its own."""
    recorded = {"a": {"load": [1], "header": [2]}, "b": {"load": [3]}, "c": {"load": [4]}}
    data = lzma.compress(json.dumps(recorded).encode())
    (pytester.mkdir("recorded") / f"{RTX}.json.xz").write_bytes(data)
    pytester.makeini("[pytest]\ntestpaths = test_it.py")
    pytester.makeconftest("""
        import pathlib
        from support import recordings
        recordings.FOLDER = pathlib.Path("recorded").absolute()
    """)

    def run(source, *arguments):
        pytester.makepyfile(test_it=f"from support.recordings import RTX, answers\n{source}")
        plugins = ("-p", "support.recording_use", "-p", "xdist.plugin")
        return pytester.runpytest_subprocess(*plugins, *arguments)

    return run


def kept(pytester):
    recorded = json.loads(lzma.decompress((pytester.path / f"recorded/{RTX}.json.xz").read_bytes()))
    return {model: list(asked) for model, asked in recorded.items()}


@pytest.mark.parametrize("xdist", [(), ("-n", "1")], ids=["serial", "xdist"])
def test_a_missing_recording_is_named_though_another_process_has_swallowed_it(suite, xdist):
    source = """
import subprocess, sys
def test_asks():
    ask = f"from support.recordings import answers; answers({RTX!r}, 'a', 'lead')"
    subprocess.run([sys.executable, "-c", ask], capture_output=True)
def test_next():
    answers(RTX, "a", "load")
"""
    result = suite(source, *xdist)
    result.assert_outcomes(failed=1, passed=1)
    said = f"Missing recording: {RTX} has no answer for the model a."
    result.stdout.fnmatch_lines([said, "  asked:   lead", "  nearest: load"])


READS = 'answers(RTX, "b", "load")\ndef test_it(): answers(RTX, "a", "load")'


@pytest.mark.parametrize("xdist", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_pruning_keeps_what_a_test_or_its_collection_has_read(pytester, suite, xdist):
    result = suite(READS, "--prune-recordings", *xdist)
    result.stdout.fnmatch_lines([f"{RTX}: 2 unused removed"])
    assert kept(pytester) == {"a": ["load"], "b": ["load"]}


@pytest.mark.parametrize("option", ["-kit", "test_it.py", "--collect-only", "--lf"])
def test_a_part_of_the_suite_cannot_prune(pytester, suite, option):
    assert suite(READS, "--prune-recordings", option).ret == pytest.ExitCode.USAGE_ERROR
    assert "c" in kept(pytester)


def test_a_failed_run_does_not_prune(pytester, suite):
    result = suite("def test_it(): assert False", "--prune-recordings")
    result.stdout.fnmatch_lines(["The recordings were not pruned*"])
    assert "c" in kept(pytester)


def test_pruning_names_the_tests_that_were_skipped(suite):
    result = suite("import pytest\ndef test_it(): pytest.skip()", "--prune-recordings")
    result.stdout.fnmatch_lines(["*only these skipped tests*", "  test_it.py::test_it"])
