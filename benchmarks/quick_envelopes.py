"""Whether quick envelopes ever clear an output that measured ones fail. No GPU is needed.

usage: quick_envelopes.py FOLDER [MODEL...]    (FOLDER has the models of export_faults.py and cold_outputs.py)

An engine is played by a further run that rounds in a way of its own. A planted fault's change to
the outputs is added to that, whole and scaled down to a few times the rounding error.
"""

import sys
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from cold_outputs import LARGE
from exports import MODELS
from measure import goal
from zoo.faults import FAULTS

from pytest_trt.facts.precision import Rounding
from pytest_trt.graph.bindings.derive import derive
from pytest_trt.graph.reference.model import CpuModel
from pytest_trt.graph.reference.rounding import controls
from pytest_trt.inputs.arrays import assemble
from pytest_trt.inputs.candidates import candidates
from pytest_trt.inputs.uses import trace
from pytest_trt.rules.tolerance.closeness import Standard, compare
from pytest_trt.trtexec import parse_line

STRENGTHS = (1, 2, 3, 4, 6, 10)


def inputs_of(path, flags):
    bindings = derive(
        path, parse_line(flags, path.parent).options, None, has_plugins=False
    ).bindings
    chosen = {name: each[0] for name, each in candidates(bindings, trace(path)).items()}
    return assemble(bindings, 0, bindings.contract.request_at(0, "opt"), {}, {}, {}, chosen)[0]


def changes(path, inputs, exact):
    """Yield how each planted fault changes the outputs."""
    for name, seed in ((name, seed) for name in FAULTS if name != "overflow" for seed in "ab"):
        model, random = onnx.load(path), np.random.default_rng(zlib.crc32(f"{name}{seed}".encode()))
        try:
            FAULTS[name](model, random)
        except ValueError:  # The model has no such layer.
            continue
        onnx.save(model, faulty := path.with_name("faulty.tmp"))
        outputs = CpuModel(faulty, ()).exact(inputs).outputs
        faulty.unlink()
        yield {n: outputs[n] - values for n, values in exact.items() if values.dtype.kind == "f"}


def verdicts(path, flags):
    """Yield whether the quick and the measured envelopes pass each set of outputs."""
    model, inputs = CpuModel(path, ()), inputs_of(path, flags)
    exact = model.exact(inputs).outputs
    faults = list(changes(path, inputs, exact))
    for precision in ("FP32", "FP16"):
        how = Rounding(precision)
        quick = model.measure(inputs, Rounding(precision, quick=True), {})
        standards = [
            Standard(precision, envelopes=e) for e in (quick, model.measure(inputs, how, {}))
        ]
        engine = model._rounding_session(how).run(inputs | controls(30, 0.5, truncating=False))
        if any(each.fault for each in compare(engine, exact, standards[0])):
            print(f"{path.stem}, {precision}: quick envelopes do not clear the healthy outputs.")
        for change in faults:
            name = next(iter(change))
            unit = np.linalg.norm(engine[name] - exact[name]) / max(
                np.linalg.norm(change[name]), 1e-30
            )
            for share in (1, *(2 * unit * strength for strength in STRENGTHS)):
                actual = engine | {n: engine[n] + share * each for n, each in change.items()}
                yield tuple(not any(o.fault for o in compare(actual, exact, s)) for s in standards)


def main(folder, names):
    total = Counter()
    for name in names:
        counts = Counter(verdicts(folder / f"{name}.onnx", (MODELS | LARGE)[name].flags))
        print(name, dict(counts), flush=True)
        total += counts
    failed = total[True, False] + total[False, False]
    print(f"Measured envelopes fail {failed} of {total.total()} sets of outputs.")
    goal("Those that quick envelopes clear", total[True, False], 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [*MODELS, *LARGE])
