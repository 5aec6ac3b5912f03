"""Print, as JSON, what a TensorRT's own parser says of each model in a folder.

    python benchmarks/node_tests/parse.py tensorrt FOLDER

Full TensorRT needs a GPU for this. A model that the parser takes has null.
"""

import importlib
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from multiprocessing import get_context
from pathlib import Path


@cache
def start(module):
    os.dup2(2, 1)  # The parser prints some complaints.
    trt = importlib.import_module(module)
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    trt.init_libnvinfer_plugins(logger, "")
    return trt, logger, trt.Builder(logger)


def parse(module, path):
    trt, logger, builder = start(module)
    flags = trt.NetworkDefinitionCreationFlag
    flag = flags.EXPLICIT_BATCH if trt.__version__.startswith("8.") else flags.STRONGLY_TYPED
    network = builder.create_network(1 << int(flag))
    parser = trt.OnnxParser(network, logger)
    if parser.parse_from_file(str(path)):
        return None
    return parser.get_error(0).desc().strip() if parser.num_errors else "refused"


def in_turn(job, module, paths):
    """Return the answers of one process, which is replaced when the parser ends it."""
    answers, pool = {}, None
    for path in paths:
        pool = pool or ProcessPoolExecutor(1, get_context("spawn"))
        try:
            answers[path.stem] = pool.submit(job, module, path).result()
        except BrokenProcessPool:
            answers[path.stem], pool = "crashed", None
    return answers


def verdicts(module, folder, job=parse):
    paths, cores = sorted(folder.glob("*.onnx")), len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        parts = pool.map(lambda i: in_turn(job, module, paths[i::cores]), range(cores))
        return dict(sorted(item for part in parts for item in part.items()))


if __name__ == "__main__":
    print(json.dumps(verdicts(sys.argv[1], Path(sys.argv[2])), indent=0))
