"""What the plugin adds to a pytest run that does not use it. Needs no GPU."""

import statistics
import sys
import tempfile
from pathlib import Path

from measure import PYTEST, goal, run

rounds = max(int(sys.argv[1]), 10) if len(sys.argv) > 1 else 100
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "test_empty.py").write_text("def test_empty(): pass\n")
    run(PYTEST, folder)
    pairs = [(run(PYTEST, folder)[0], run([*PYTEST, "-pno:trt"], folder)[0]) for _ in range(rounds)]
print(f"without the plugin: {statistics.median(off for _, off in pairs):.3f} s")
added = sorted((on - off) * 1000 for on, off in pairs)
margin = int(rounds**0.5)  # So many ranks on each side of a median are its 95% interval.
print(f"95% interval: {added[rounds // 2 - margin]:.1f} to {added[rounds // 2 + margin]:.1f} ms")
goal(f"added, median of {rounds} paired runs", statistics.median(added), 3, " ms")
