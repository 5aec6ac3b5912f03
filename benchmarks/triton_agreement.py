"""Count where `triton check` and the real Triton server disagree. `make triton-agreement` runs it."""

import argparse
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.triton_agreement import FALSE_GREEN, FALSE_RED, compare
from support.triton_server import Server

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--cases", type=int, default=2000)
parser.add_argument("--show", nargs="*", default=[FALSE_GREEN, FALSE_RED], metavar="OUTCOME")
arguments = parser.parse_args()

outcomes = Counter({FALSE_GREEN: 0, FALSE_RED: 0})
with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder, "models"))) as server:
    for number in range(arguments.cases):
        case = compare(server, arguments.seed, number)
        outcomes[case.outcome] += 1
        if case.outcome in arguments.show:
            print(case.details)
for outcome, cases in outcomes.most_common():
    print(f"{cases:6} {outcome}")
sys.exit(bool(outcomes[FALSE_GREEN] + outcomes[FALSE_RED]))
