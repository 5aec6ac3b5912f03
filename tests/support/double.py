"""A stand-in for what no TensorRT at hand has: the editable timing cache, and strict builds.

It plays TensorRT 11, follows NVIDIA's headers and samples, and test_api_listings.py holds its names
to the real API. TensorRT-RTX does the parsing and the building underneath. `-p support.double` puts
it in the place of `tensorrt`, and runs the worker in the same process. Nothing can be loaded on it.
"""

import hashlib
import json
import os
import struct

import tensorrt_rtx as rtx

from pytest_trt.runtime import cuda, host
from pytest_trt.worker import client, server
from support import replay

_loggers = []


def _log(severity, message):
    _loggers[-1].log(getattr(rtx.ILogger.Severity, severity), message)


class TimingCacheKey(str):
    @staticmethod
    def parse(text):
        return TimingCacheKey(text)


class TimingCacheValue:
    def __init__(self, tactic, milliseconds):
        self.tacticHash, self.timingMSec = tactic, milliseconds


class ITimingCache:
    def __init__(self, data):
        self._gpu, self._entries = "this", {}
        if data[4:5] == b"\xef":
            self._gpu, self._entries = json.loads(data[24:])
        elif data:
            _log("ERROR", "Version tag does not match.")
            _log("ERROR", "The timing cache will not be used!")

    def serialize(self):
        body = b"\x18\x80\x01\x00" + json.dumps([self._gpu, self._entries]).encode()
        return b"ptrt" + struct.pack("<IQI", 239, len(body), 0) + body

    def combine(self, other, ignore_mismatch):
        fits = ignore_mismatch or other._gpu == self._gpu
        self._entries = (other._entries if fits else {}) | self._entries
        return fits

    def reset(self):
        self._entries.clear()
        return True

    def queryKeys(self):
        return list(map(TimingCacheKey, self._entries))

    def query(self, key):
        return TimingCacheValue(*self._entries.get(key, (2**64 - 1, -1.0)))

    def update(self, key, value):
        if key in self._entries:
            self._entries[key] = [value.tacticHash, value.timingMSec]
        return key in self._entries


class IBuilderConfig:
    remote_auto_tuning_config, avg_timing_iterations = "", 1

    def __init__(self, real):
        self._real, self._flags, self._cache = real, {"TF32"}, None

    def __getattr__(self, name):
        return getattr(self._real, name)

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    def get_flag(self, flag):
        return flag.name in self._flags

    def create_timing_cache(self, data):
        return ITimingCache(data)

    def set_timing_cache(self, cache, ignore_mismatch):
        fits = ignore_mismatch or cache._gpu == "this"
        self._cache = cache if fits else None
        return fits

    def get_timing_cache(self):
        return self._cache


class Builder:
    def __init__(self, logger):
        _loggers.append(logger)
        self._real = rtx.Builder(logger)

    def __getattr__(self, name):
        return getattr(self._real, name)

    def create_builder_config(self):
        return IBuilderConfig(self._real.create_builder_config())

    def build_serialized_network(self, network, config):
        fastest = int(os.environ.get("FASTEST_TACTIC", "1"))
        for layer in map(network.get_layer, range(network.num_layers if config._cache else 0)):
            key = f"0x{hashlib.md5(layer.name.encode()).hexdigest()}"
            if key in config._cache._entries:
                continue
            if "ERROR_ON_TIMING_CACHE_MISS" in config._flags:
                _log("ERROR", f"Timing cache miss for {layer.name}")
            config._cache._entries[key] = [fastest, 0.01]
            _log("VERBOSE", f"Tactic: {fastest:#x} Time: 0.01")
            if "EDITABLE_TIMING_CACHE" in config._flags and layer.type.name != "CONVOLUTION":
                _log("VERBOSE", f"Autotuning op {layer.name}(key: {key}):")
                _log("VERBOSE", f"   3, 0.01, 1.0, 0.5, kernel_{fastest}, {fastest:#x},")
                chosen = f"(tactic hash, cost(in ms)):{fastest:#x}, 0.01"
                _log("VERBOSE", f"The selected tactic is {chosen}")
        return self._real.build_serialized_network(network, config._real)


class Module:
    __name__, __version__ = "tensorrt", "11.4.0"
    Builder, TimingCacheKey, TimingCacheValue = Builder, TimingCacheKey, TimingCacheValue

    def __getattr__(self, name):
        return getattr(rtx, name)


class SameProcessWorker:
    def __init__(self, uses_gpu=False, python=None):
        self._server = server.Server(print)

    def ask(self, request, timeout, show=None):
        return self._server.answer(request)

    def close(self):
        pass


def install():
    double = host.Host(Module())
    host._host = lambda name: double
    host.installed = lambda candidates=(): ["tensorrt"]
    cuda.find_device = lambda: replay.reply("relu", "start").environment.device
    cuda.device_uuid = lambda: "double"
    client.Worker = SameProcessWorker


def pytest_configure():
    install()
