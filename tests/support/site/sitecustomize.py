"""Keep cuBLAS and cuDNN out of every TensorRT 8 build in the `gpu` tests.

conftest.py puts this folder on the path of the processes under test. The tests then need
TensorRT's wheel, and not a gigabyte of CUDA 11 libraries.
"""

import sys
from importlib.machinery import PathFinder

EXTERNAL = ("CUBLAS", "CUBLAS_LT", "CUDNN")


def _patch(trt):
    create = trt.Builder.create_builder_config
    external = sum(1 << int(trt.TacticSource.__members__[name]) for name in EXTERNAL)

    def create_builder_config(builder):
        config = create(builder)
        config.set_tactic_sources(config.get_tactic_sources() & ~external)
        return config

    trt.Builder.create_builder_config = create_builder_config


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name) if name == "tensorrt" else None
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), _patch(module))
        return spec


sys.meta_path.insert(0, _Finder)
