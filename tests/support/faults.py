"""conftest.py files that plant a fault in the real TensorRT, through pytest_trt_prepare_runtime.

They stand in for what no engine of the available TensorRT does on demand. The names that they patch
are among those that test_api_listings.py holds to the real API.
"""

_TEMPLATE = """
import ctypes, time

def pytest_trt_prepare_runtime(trt):
    real = trt.IExecutionContext.{method}
    def planted(self, argument):
        {body}
    trt.IExecutionContext.{method} = planted
"""


def _enqueue(body):
    return _TEMPLATE.format(method="execute_async_v3", body=body)


WRITES_NOTHING = _enqueue("return True")
REFUSES = _enqueue("self.set_tensor_address('x', 0); return real(self, argument)")
LOGS_AN_ERROR = _enqueue("self.set_input_shape('x', (99, 3)); return real(self, argument)")
CRASHES = _enqueue("ctypes.string_at(0)")
HANGS = _enqueue("time.sleep(600)")
# What TensorRT answers for the output of NonZero or NMS, which RTX does not build.
DATA_DEPENDENT = _TEMPLATE.format(
    method="get_tensor_shape", body="return (-1, 3) if argument == 'y' else real(self, argument)"
)
# The real kernel then writes three columns into a buffer that was sized for two.
OVERRUNS = _TEMPLATE.format(
    method="get_tensor_shape",
    body="shape = real(self, argument); return (shape[0], 2) if argument == 'y' else shape",
)
# As a plugin does that sizes a cache by the last request.
KEEPS_STATE = _enqueue("""
        from cuda.bindings import driver
        done, rows = real(self, argument), self.get_tensor_shape('y')[0]
        if vars(planted).setdefault('rows', rows) > rows:
            driver.cuMemsetD8Async(self.get_tensor_address('y'), 0, 4, argument)
        planted.rows = rows
        return done
""")
# TensorRT-RTX 1.4 has such a fault of its own on Hopper, but not on demand.
WRONG_WHEN_SPECIALIZED = """
def pytest_trt_prepare_runtime(trt):
    from cuda.bindings import driver

    create, real = trt.ICudaEngine.create_execution_context, trt.IExecutionContext.execute_async_v3
    strategies = {}

    def created(self, config):
        context = create(self, config)
        strategies[id(context)] = config.dynamic_shapes_kernel_specialization_strategy.name
        return context

    def planted(self, stream):
        done = real(self, stream)
        if strategies[id(self)] == "EAGER" and self.get_tensor_shape("y")[0] > 1:
            driver.cuMemsetD8Async(self.get_tensor_address("y"), 0, 4, stream)
        return done

    trt.ICudaEngine.create_execution_context = created
    trt.IExecutionContext.execute_async_v3 = planted
"""
CRASHES_AT_THREE = _enqueue(
    "return ctypes.string_at(0) if self.get_tensor_shape('x')[0] == 3 else real(self, argument)"
)
NO_NMS_PLUGIN = """
def pytest_trt_prepare_runtime(trt):
    registry = trt.get_plugin_registry()
    find = getattr(registry, "get_creator", None) or registry.get_plugin_creator
    registry.deregister_creator(find("EfficientNMS_TRT", "1"))
"""
# As a plugin does that reads a result back in the middle of an enqueue.
WAITS = _enqueue("""
        from cuda.bindings import driver
        return real(self, argument) and not int(driver.cuStreamSynchronize(argument)[0])
""")
# As a plugin does that launches its kernel on a stream of its own, which a graph then lacks.
ESCAPES_THE_GRAPH = _enqueue("""
        from cuda.bindings import driver
        return bool(int(driver.cuStreamIsCapturing(argument)[1])) or real(self, argument)
""")
# As a plugin does that keeps a pointer in a static variable: every context reads the first's input.
SHARES_AN_INPUT = _enqueue("""
        first = vars(planted).setdefault('first', self)
        own = self.get_tensor_address('x')
        self.set_tensor_address('x', first.get_tensor_address('x') or own)
        done = real(self, argument)
        return self.set_tensor_address('x', own) and done
""")
