"""Derive the table of trtexec's flags: python tools/catalog/flags.py CLONE_OF_NVIDIA_TENSORRT"""

import re
from collections.abc import Iterator

from tags import Tag, write_table

# These parse the options of other programs, or only print.
NOT_TRTEXECS = re.compile(r"SafeBuilderOptions|TaskInferenceOptions|[: ]help\w*\(|operator<<")
# The variable that a flag's value is compared with.
VALUES = {
    "--tacticSources": "t",
    "--preview": "featureName",
    "--memPoolSize": "memPoolName",
    "--hardwareCompatibilityLevel": "hardwareCompatibleArgs",
    "--profilingVerbosity": "profilingVerbosityString",
    "--runtimePlatform": "runtimePlatformArgs",
}
# What tells that a release has one of the ways to write a value.
SYNTAX = {
    "typed formats": '"Invalid IOFormat "',
    "plain formats": "IOFormat{stringToValue<nvinfer1::TensorFormats>(option)}",
    "size units": "getUnitMultiplier(option)",
    "MiB by default": "addDefaultUnitSuffixIfNotSpecified(strPoolSize, 'M')",
    "scalar shapes": 'option == "scalar"',
}


def read(tag: Tag) -> Iterator[str]:
    """Yield `--flag`, `--flag=VALUE`, `type NAME`, `format NAME` and ways to write values."""
    functions = re.split(r"(?m)^\}.*", tag.code("samples/common/sampleOptions.cpp"))
    code = "".join(f for f in functions if not NOT_TRTEXECS.search(f.partition("{")[0]))
    yield from re.findall(r'\(\s*arguments,[^;"]*"(--?[A-Za-z]\w*)"', code)
    yield from re.findall(r'getFormats\(\w+, "(--\w+)"', code)
    for flag, variable in VALUES.items():
        for value in re.findall(rf'\b{variable}\)? == "([^"]+)"', code):
            yield f"{flag}={value}"
    for kind, enum in ("type", "DataType"), ("format", "TensorFormat"):
        yield from (
            f"{kind} {name}" for name in re.findall(rf'"(\w+)",\s*nvinfer1::{enum}::', code)
        )
    yield from (name for name, sign in SYNTAX.items() if sign in code)
    if "findPlausible(" in tag.code("samples/common/sampleEngines.cpp"):
        yield "wildcards"


if __name__ == "__main__":
    write_table("flags", read)
