"""Derive the table of operators, with their types and limits.

    python tools/catalog/operators.py CLONE_OF_NVIDIA_TENSORRT CLONE_OF_ONNX_TENSORRT

Each release's tag names its parser's commit. Where the second clone lacks that commit, the last
parser that it has stands in, with what TensorRT's changelog has added since.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tags import Tag, write_table

# What releases differ in, with text that a parser has if it can do that. With a leading !, it is
# the text of the parser's refusal. What no release can do is not in the table.
FEATURES = {
    "Cast between UINT8 and an integer": r"!newType == DataType::kFLOAT \|\| newType == ",
    "CumSum with a computed axis": "!Axis input for CumSum",
    "Einsum with an ellipsis or over two inputs": "processEllipsisAndImplicitOutput",
    "GroupNormalization of opset 21": r"IMPORTER\(GroupNormalization\).{0,600}>= 21",
    "InstanceNormalization with computed weights": "kNATIVE_INSTANCENORM",
    "local functions": "LocalFunctionImporter",
    "Pad with axes": "padAxes",
    "Pad with computed axes": "!does not support dynamic axes for pad",
    "Pad with the mode wrap": 'mode == "wrap"',
    "Pow of integers": "!kPOW:.{0,200}isInt32",
    "Pow with an integer exponent": "!kPOW:.{0,200}isInt32",
    "Q/DQ with no zero point": "!requires 3 inputs for the",
    "reductions with an empty list of axes": "noop_with_empty_axes",
    "reductions with their axes as an input": r"ReduceOperation::kMAX, inputs.size\(\) >= 2",
    "Resize with axes": "resizeAxes",
    "ScatterElements with a reduction": "scatterPluginHelper",
    'ScatterND with reduction = "none"': r'!ASSERT_NODE\(!attrs.count\("reduction"\)',
    "Shape with start or end": r'IMPORTER\(Shape\).{0,900}"start"',
    "Sign of integers": r"kSIGN: \{ validUnaryType",
    "Slice with computed axes": r"!does not support dynamic axes\.",
    "Split into unequal parts by num_outputs": '"num_outputs"',
    "Squeeze and Unsqueeze with computed axes": "!Squeeze axes input must be an initializer",
    "TopK with a computed K": "!only supports input K as an initializer",
    "Trilu with more than 3 axes": "!Trilu input must have 2 or 3",
}
# A parser with none of this text takes the node, and computes something else.
SILENT = {
    "GridSample with the modes of opset 20": r'IMPORTER\(GridSample\).{0,2500}mode == "linear"',
    "recurrent layers with layout = 1": '"layout"',
    "reductions with their axes as an input": FEATURES["reductions with their axes as an input"],
    "Resize with antialias": '"antialias"',
    "ScatterElements with a reduction": '"reduction"',
    "ScatterND with a reduction": '"reduction"',
    "Shape with start or end": FEATURES["Shape with start or end"],
    "Split into unequal parts by num_outputs": '"num_outputs"',
}
# The changelog's words for a feature. Its new operators are read as they are.
ADDED = {
    "CumSum with a computed axis": "dynamic axes and improved performance of `CumSum`",
    "GroupNormalization of opset 21": "opset 21 GroupNorm",
    "Pad with computed axes": "tensor `axes` for `Pad`",
    "Pow of integers": "integer-typed base tensors for `Pow`",
    "Pow with an integer exponent": "`Pow` ops with integer-typed exponent",
    'ScatterND with reduction = "none"': r"opset 18\+ ScatterND",
    "Slice with computed axes": "tensor `axes` inputs for `Slice`",
    "Squeeze and Unsqueeze with computed axes": "dynamic axes support for `Squeeze`",
    "the type FLOAT4E2M1": "`FLOAT4E2M1` types",
    "the type FLOAT8E8M0": "custom `MXFP8` quantization",
}
NEW_OPERATORS = (
    r"Added support for (?:the|real-valued|custom operators)? ?((?:`\w+`,? ?(?:and )?)+)"
)
TYPES = ("INT32", "INT64", "BOOL")
FUNCTION = r"\n(?:DEFINE_BUILTIN_OP_IMPORTER\(|NodeImportResult |NodeOutputs )(\w+)(.*?)\n}"


def parser_of(tag: Tag) -> Tag | None:
    parser = Tag(Path(sys.argv[2]), tag.git("ls-tree", tag.name, "parsers/onnx").split()[2][:12])
    exists = ["git", "-C", parser.clone, "cat-file", "-e", parser.name]
    return None if subprocess.run(exists, capture_output=True).returncode else parser


def in_source(parser: Tag) -> Iterator[str]:
    code = parser.code(*(path for path in parser.files(".") if re.fullmatch(r"\w+\.cpp", path)))
    functions, text = dict(re.findall(FUNCTION, code, re.DOTALL)), " ".join(code.split())
    for operator in set(re.findall(r"\nDEFINE_BUILTIN_OP_IMPORTER\((\w+)\)", code)):
        if not operator.endswith("Importer"):
            yield f"the operator {operator}"
            yield from refused_types(operator, functions, has_int64="kINT64" in code)
    converted = re.search(r"\nbool convertDtype.*?\n}", code, re.DOTALL)[0]
    yield from (f"the type {name}" for name in re.findall(r"TensorProto::(\w+):", converted))
    for feature, sign in FEATURES.items():
        if bool(re.search(sign.removeprefix("!"), text)) != sign.startswith("!"):
            yield feature
    yield from (f"ignores {name}" for name, sign in SILENT.items() if not re.search(sign, text))


def refused_types(operator: str, functions: dict[str, str], has_int64: bool) -> Iterator[str]:
    """Yield the types of the first input that an importer refuses, or a helper that it returns."""
    body = functions[operator]
    helper = re.fullmatch(r"\)\s*\{[^{]*?return (\w+Helper)\([^;]*;\s*", body, re.DOTALL)
    body += functions.get(helper[1], "") if helper else ""
    lists = "".join(re.findall(r"notInvalidType\(inputs.at\(0\), \{(.*?)\}", body))
    lists += "INT64" if "INT32" in lists and not has_int64 else ""
    yield from (f"refuses {operator} of {name}" for name in TYPES if name in lists)


def in_changelog(tag: Tag, since: Tag) -> Iterator[str]:
    known = set(since.code("CHANGELOG.md").splitlines())
    lines = [line for line in tag.code("CHANGELOG.md").splitlines() if line not in known]
    yield from (name for name, words in ADDED.items() if re.search(words, "\n".join(lines)))
    for line in (line for line in lines if re.search(r"operat(or|ion)|LLM model", line)):
        for listed in re.findall(NEW_OPERATORS, line):
            names = re.findall(r"`([A-Z]\w+)`(?! ops)", listed)
            yield from (f"the operator {name}" for name in names if name != "MXFP8")


def main() -> None:
    parsers: dict[str, str] = {}
    last_read: list[Tag] = []

    def read(tag: Tag) -> Iterator[str]:
        last_read.extend([tag] if parser_of(tag) else [])
        base = last_read[-1]
        parsers[tag.name] = parser_of(base).name + ("" if base == tag else " and the changelog")
        yield from in_source(parser_of(base))
        yield from in_changelog(tag, base)

    write_table("operators", read, "CLONE_OF_ONNX_TENSORRT", parsers=parsers)


if __name__ == "__main__":
    main()
