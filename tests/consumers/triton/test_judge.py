"""Triton's rules for one config and one engine, each with a config that breaks it."""

import pytest
from msgspec.structs import replace
from support.contracts import engine, output, same, tensor

from pytest_trt.consumers.triton.judge import judge_engine
from pytest_trt.consumers.triton.parse import parse
from pytest_trt.consumers.triton.settings import judge_settings
from pytest_trt.facts.base import UNKNOWN
from pytest_trt.facts.findings import Finding

BATCHED = same("1..8 3")
OPEN = same("1..8 2..16")
TWO = same("1..4 3 | 5..16 3")
SHAPED = engine(tensor("x", "1..8 2..4 2..4", "INT32", values=True), output("y", "1..8 3"))
RAGGED = (tensor("x", "1..99"), output("y", "1..8 3"))
PACKED = engine(tensor("x", "1 3 4 4", "HALF", format="CHW4"), output("y", "1 3"))
STATEFUL = engine(
    *(tensor("x", "1..8 3"), tensor("h", "1..8 5"), output("y", "1..8 3"), output("g", "1..8 5"))
)


def entry(side, name, dims, more="", data_type="FP32"):
    return f'{side} {{ name: "{name}" data_type: TYPE_{data_type} dims: [{dims}] {more} }}\n'


def config(most=8, x="3", y="3", more="", data_type="FP32"):
    inputs = entry("input", "x", x, more, data_type)
    return f"max_batch_size: {most}\n{inputs}{entry('output', 'y', y)}"


def controlled(sizes="1..8 1", dtype="INT32"):
    return engine(tensor("x", "1..8 3"), tensor("c", sizes, dtype), output("y", "1..8 3"))


def control(text="int32_false_true: [0, 1]"):
    return f'sequence_batching {{ control_input {{ name: "c" control {{ {text} }} }} }}'


def state(text="dims: [5]", data_type="FP32"):
    names = f'input_name: "h" output_name: "g" data_type: TYPE_{data_type}'
    return f"sequence_batching {{ state {{ {names} {text} }} }}"


def initial(text):
    return config() + state(f'dims: [5] initial_state {{ name: "i" zero_data: true {text} }}')


def counted(sizes, dtype="INT32"):
    return engine(RAGGED[0], tensor("n", sizes, dtype), RAGGED[1])


def batch_input(kind, most=8, source='"x"'):
    given = f'kind: BATCH_{kind} target_name: "n" data_type: TYPE_INT32 source_input: {source}'
    shapes = config(most, "-1", "3" if most else "-1, 3", "allow_ragged_batch: true" * bool(most))
    return f"{shapes}batch_input {{ {given} }}"


def graph(spec, on="true"):
    return f"optimization {{ cuda {{ graphs: {on} graph_spec {{ {spec} }} }} }}"


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'


def group(*profiles):
    return f"instance_group {{ profile: {list(map(str, profiles))} }}\n"


MANY_GPUS = parameter("enable_multi_device", "True") + "instance_group { kind: KIND_MODEL }\n"
SCATTER = 'batch_output { target_name: "y" source_input: "x" }'
SIZES = 'input { key: "x" value { dim: [%s] } }'
WARM = """model_warmup { batch_size: %d
    inputs { key: "x" value { data_type: TYPE_FP32 dims: 3 zero_data: true } } }"""
ID = "kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_"


def judged(contract, text, auto_complete=True):
    document = parse(text, "config.pbtxt")
    found = judge_settings(document) + judge_engine(document, contract, auto_complete=auto_complete)
    return [finding for finding in found if finding.rule != "triton-axis-bounded"]


# fmt: off
SERVED = [
    (BATCHED, config()),
    (BATCHED, config(4) + 'backend: "tensorrt" dynamic_batching { preferred_batch_size: 4 }'),
    (BATCHED, config(0, "-1, 3", "-1, 3")),
    (BATCHED, config(8, "1, 3", "-1", "reshape { shape: [3] }")),
    (BATCHED, config() + MANY_GPUS + parameter("multi_device_gpus", "0, 1")),
    (BATCHED, config() + graph("batch_size: 9", on="false")),
    (BATCHED, config() + graph("batch_size: 8 graph_lower_bound { batch_size: 1 }")),
    (same("1 3"), config(1)),
    (same("8 3"), config(0, "8, 3", "8, 3")),
    (same("1..8"), config(8, "1", "1", "reshape {}").replace("[1]  }", "[1] reshape {} }")),
    (OPEN, config(8, "16", "16")),
    (OPEN, config(8, "2, -1", "-1", "reshape { shape: [-1] }").replace("2, -1", "1, -1")),
    (TWO, config(16) + group(0, 1, 1)),
    (TWO, config(16) + group(0, 1) + 'instance_group { profile: "1" passive: true }'),
    (BATCHED, config() + WARM % 8),
    (SHAPED, config(8, "2", "3", "is_shape_tensor: true", "INT32")),
    (SHAPED, config(0, "3", "-1, 3", "is_shape_tensor: true", "INT32")),
    (PACKED, config(1, "3, 4, 4", "3", "is_non_linear_format_io: true", "FP16")),
    (counted("1..8"), batch_input("ELEMENT_COUNT")),
    (counted("2..9"), batch_input("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO")),
    (counted("3..9"), batch_input("MAX_ELEMENT_COUNT_AS_SHAPE")),
    (counted("1..8 1"), batch_input("ITEM_SHAPE")),
    (counted("1..8"), batch_input("ITEM_SHAPE_FLATTEN")),
    (counted("2"), batch_input("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", 0)),
    (counted("1 1"), batch_input("ITEM_SHAPE", 0)),
    (same("1..99"), config(8, "-1", "-1", "allow_ragged_batch: true") + SCATTER),
    (controlled(), config() + control()),
    (controlled(dtype="INT64"), config() + control(ID + "INT64")),
    (STATEFUL, initial("data_type: TYPE_FP32 dims: [5]")),
    (STATEFUL, config() + entry("output", "g", "5") + state()),
    (engine(tensor("x", "1..8 3"), output("y", "1..8 -1")), config(y="-1")),
]
# The engine, the config, the one rule that it breaks, and a part of the remedy.
BROKEN = [
    (BATCHED, config() + 'platform: "tensorrt"', "setting-refused", '"tensorrt_plan"'),
    (BATCHED, 'backend: "onnxruntime" input { name: "a" }', "setting-refused", '"tensorrt"'),
    (BATCHED, config() + 'default_model_filename: "a.plan"', "setting-refused", "platform"),
    (BATCHED, config() + "instance_group { kind: KIND_CPU }", "setting-refused", "KIND_GPU"),
    (BATCHED, config() + MANY_GPUS + parameter("multi_device_gpus", "0"), "setting-refused", "0,1"),
    (BATCHED, config() + parameter("execution_context_allocation_strategy", "static"),
     "setting-refused", '"STATIC"'),
    (BATCHED, config() + "dynamic_batching { preferred_batch_size: [4, 9] }",
     "setting-refused", "preferred_batch_size: [ 4 ]"),
    (BATCHED, config().replace('"x"', '"X"'), "name-mismatch", 'name: "x"'),
    (BATCHED, config() + entry("input", "z", "3"), "name-mismatch", "Take it out"),
    (BATCHED, config() + entry("output", "y", "3"), "name-mismatch", "Keep one"),
    (STATEFUL, config() + entry("input", "h", "5"), "name-mismatch",
     'output { name: "g" data_type: TYPE_FP32 dims: [ 5 ] }'),
    (STATEFUL, config() + entry("input", "h", "5") + entry("input", "g", "5"), "name-mismatch",
     'output { name: "g"'),
    (BATCHED, config(data_type="FP16"), "type-mismatch", "data_type: TYPE_FP32"),
    (same("1..8 3", "INT64"), config(data_type="STRING"), "type-mismatch", "TYPE_INT64"),
    (same("1..8 3", "FP8"), config(), "cannot-serve", "Cast"),
    (engine(tensor("x", ""), output("y", "3")), config(0, "1"), "cannot-serve", "[1]"),
    (BATCHED, config(x="0"), "dims-mismatch", "dims: [ 3 ]"),
    (BATCHED, config(more="format: FORMAT_NCHW"), "dims-mismatch", "no format"),
    (BATCHED, config(x="4", more="reshape { shape: [3] }"), "dims-mismatch", "no reshape"),
    (OPEN, config(8, "2, -1", "-1", "reshape { shape: [-1] }"), "dims-mismatch", "[ -1 ]"),
    (engine(tensor("x", "1..8"), output("y", "1..8 3")), config(x="1"), "dims-mismatch",
     "dims: [ 1 ] reshape: { shape: [ ] }"),
    (same("1"), config(0, "1", "1", "reshape {}"), "dims-mismatch", "no reshape"),
    (BATCHED, config(y="4"), "dims-mismatch", "dims: [ 3 ]"),
    (BATCHED, config(y="-1, 3"), "dims-mismatch", "dims: [ 3 ]"),
    (BATCHED, config(x="-1, 3"), "dims-mismatch", "dims: [ 3 ]"),
    (OPEN, config(8, "17", "-1"), "dims-mismatch", "dims: [ -1 ]"),
    (same("1..8 2..4 | 1..8 8"), config(8, "4", "-1") + group(0, 1), "dims-mismatch", "[ -1 ]"),
    (BATCHED, config(8, "-1, 3", "-1, 3"), "batch-mismatch", 'name: "y" dims: [ 3 ]'),
    (BATCHED, config(8, "3", "-1, 3", "reshape { shape: [1, 3] }"), "batch-mismatch",
     'name: "x" dims: [ 3 ], with no reshape'),
    (same("1 3"), config(8, "1, 3", "1, 3"), "batch-mismatch", "max_batch_size: 0"),
    (same("8 3"), config(4), "batch-mismatch", "max_batch_size: 8"),
    (TWO, config(4) + group(0, 1), "batch-mismatch", "max_batch_size: 5"),
    (TWO, config(16) + group(2), "profile-missing", 'profile: [ "0", "1" ]'),
    (TWO, config(16) + group("fast"), "profile-missing", "profile"),
    (BATCHED, config(more="is_shape_tensor: true"), "type-mismatch", "is_shape_tensor: false"),
    (SHAPED, config(8, "-1", "3", "is_shape_tensor: true", "INT32"), "dims-mismatch", "[ 2 ]"),
    (engine(tensor("x", "3"), output("y", "3", "INT32", values=True)), config(0),
     "cannot-serve", "Cast"),
    (BATCHED, config(more="is_non_linear_format_io: true"), "type-mismatch", "io: false"),
    (PACKED, config(0, "1, 3, 4, 4", "1, 3", "is_non_linear_format_io: true", "FP16"),
     "dims-mismatch", "dims: [ 3, 4, 4 ] reshape: { shape: [ 1, 3, 4, 4 ] }"),
    (same("1 3 4 4", format="HWC"), config(), "cannot-serve", "linear"),
    (BATCHED, config(x="-1", more="allow_ragged_batch: true"), "dims-mismatch", "batch: false"),
    (engine(*RAGGED), config(more="allow_ragged_batch: true"), "dims-mismatch", "dims: [ -1 ]"),
    (counted("1..8"), batch_input("ITEM_SHAPE"), "dims-mismatch", "[-1, 1]"),
    (counted("1"), batch_input("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", 0), "dims-mismatch", "[2]"),
    (counted("1..8", "FLOAT"), batch_input("ELEMENT_COUNT"), "type-mismatch", "TYPE_FP32"),
    (counted("1..8", "INT64"), batch_input("ELEMENT_COUNT"), "type-mismatch", "Export"),
    (counted("1..8"), batch_input("ELEMENT_COUNT", source='"xx"'), "setting-refused", "mean x"),
    (counted("1..8"), batch_input("ELEMENT_COUNT", source="[]"), "setting-refused", 'input: "x"'),
    (BATCHED, config() + SCATTER.replace('"y"', '"yy"'), "setting-refused", "mean y"),
    (controlled(), config() + entry("input", "c", "1", "", "INT32") + control(),
     "name-mismatch", "Take the input entry out"),
    (controlled(dtype="FLOAT"), config() + control(), "type-mismatch", "fp32_false_true"),
    (controlled(dtype="INT64"), config() + control(ID + "UINT64"), "type-mismatch", "TYPE_INT64"),
    (controlled(), config() + control("int32_false_true: 1"), "setting-refused", "[ 0, 1 ]"),
    (controlled("1..8"), config() + control(), "dims-mismatch", "[-1, 1]"),
    (controlled("1..8 1 1"), config() + control(), "dims-mismatch", "[-1, 1]"),
    (STATEFUL, config() + entry("input", "h", "5") + state("dims: [6]"), "dims-mismatch", "[ 5 ]"),
    (STATEFUL, config() + state().replace('"g"', '"k"'), "name-mismatch", 'output_name: "g"'),
    (STATEFUL, initial("data_type: TYPE_FP32 dims: [-1]"), "setting-refused", "dims: [ 5 ]"),
    (STATEFUL, initial("data_type: TYPE_FP16 dims: [5]"), "setting-refused", "TYPE_FP32"),
    (BATCHED, config() + graph("batch_size: 9"), "setting-refused", "batch_size: 8"),
    (same("3"), config(0) + graph("batch_size: 1"), "setting-refused", "batch_size: 0"),
    (BATCHED, config() + graph("batch_size: 2 graph_lower_bound { batch_size: 4 }"),
     "setting-refused", "batch_size: 2"),
    (BATCHED, config() + graph(f"batch_size: 2 {SIZES % 3} graph_lower_bound {{ batch_size: 1 }}"),
     "setting-refused", "dim: [ 3 ]"),
    (BATCHED, config(more="optional: true"), "setting-refused", "optional: false"),
    (BATCHED, config() + "instance_group { passive: true }", "setting-refused", "passive: false"),
    (BATCHED, config() + "instance_group { gpus: -1 }", "setting-refused", "Take gpus out"),
    (BATCHED, config() + "instance_group { secondary_devices [{}, {}] }", "setting-refused", "one"),
    (BATCHED, config() + WARM % 9, "setting-refused", "batch_size: 8"),
    (BATCHED, config() + WARM.replace("FP32", "FP16") % 1, "setting-refused", "TYPE_FP32"),
    (controlled(), config() + control() + WARM % 1, "setting-refused", "controls and states"),
    # Triton loads these.
    (same("8 3"), config(), "requests-fail", "max_batch_size: 0"),
    (same("1..2 3 | 5..8 3"), config() + group(0, 1), "requests-fail", "1..8"),
    (TWO, config(16) + group(0, 1) + group(1), "requests-fail", "each instance group"),
    (same("1..8 2..4 | 1..8 8"), config(8, "-1", "-1") + group(0, 1), "requests-fail", "gap"),
    (TWO, config(4), "profile-unused", 'profile: [ "0", "1" ]'),
    (BATCHED, config(x="-1"), "requests-fail", "dims: [ 3 ]"),
    (OPEN, config(8, "-1", "16"), "requests-fail", "dims: [ -1 ]"),
    (OPEN, config(8, "16", "2"), "requests-fail", "dims: [ -1 ]"),
    (engine(tensor("x", "1..8 3"), output("y", "2..16 3")), config(), "requests-fail", "size: 0"),
    (counted("1..8"), batch_input("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO"), "requests-fail", ": 7"),
    (engine(tensor("x", "1 4 4 4", format="CHW4"), output("y", "1 3")),
     config(1, "4, 4, 4", "3", "is_non_linear_format_io: true"), "requests-fail", "linear"),
    (SHAPED, config(8, "2", "3", "is_shape_tensor: true", "INT32") + graph("batch_size: 1"),
     "setting-misleading", "graphs: false"),
    (BATCHED, config() + graph(f"batch_size: 2 {SIZES % 4}"), "setting-misleading", "[ 3 ]"),
]
# The engine, the config, and the rules that it breaks with auto-complete and without.
COMPLETED = [
    (BATCHED, "", [], ["name-mismatch"] * 2),
    (BATCHED, config(0), [], ["batch-mismatch"]),
    (BATCHED, WARM % 8, [], None),
    (BATCHED, WARM.replace("dims: 3", "dims: 4") % 8, ["setting-refused"], None),
    (BATCHED, config(9), ["batch-mismatch"], ["requests-fail"]),
    (BATCHED, 'max_batch_size: 4 input { name: "x" }' + entry("output", "y", "3"),
     [], ["type-mismatch", "dims-mismatch"]),
    (BATCHED, config(0, "3", "-1, 3"), ["dims-mismatch"], ["dims-mismatch"]),
    (same("1..8"), "", [], ["name-mismatch"] * 2),
    (same("3 4 4"), "", ["requests-fail"], ["name-mismatch"] * 2),
    (STATEFUL, 'input { name: "x" dims: 3 }', ["name-mismatch"], None),
    (SHAPED, config(8, "2", data_type="INT32"), [], ["type-mismatch"]),
    (PACKED, config(1, "3, 4, 4", data_type="FP16"), [], ["type-mismatch"]),
    (same("1..8 3 4 4", format="CHW4"), config(8, "3,4,4", "3,4,4", "is_non_linear_format_io: 1"),
     ["requests-fail"], []),
    (engine(tensor("x 0", "1..8 3"), output("y", "1..8 3")), "", ["name-mismatch"], None),
    (controlled(), control(), ["name-mismatch"], None),
    (BATCHED, "dynamic_batching { preferred_batch_size: 4 }", ["setting-refused"], None),
    (BATCHED, config(y="-1, 3") + SCATTER, ["dims-mismatch"], []),
    (engine(tensor("x", "1 3"), tensor("z", "4 3"), output("y", "4 3")), "",
     ["batch-mismatch"], None),
]
# fmt: on


def short(findings):
    return [finding.rule.partition("-")[2] for finding in findings]


@pytest.mark.parametrize("auto_complete", [True, False])
@pytest.mark.parametrize(("contract", "text"), SERVED, ids=range(len(SERVED)))
def test_what_triton_serves_is_clean(contract, text, auto_complete):
    assert judged(contract, text, auto_complete) == []


@pytest.mark.parametrize("auto_complete", [True, False])
@pytest.mark.parametrize(("contract", "text", "rule", "remedy"), BROKEN, ids=range(len(BROKEN)))
def test_one_fault_gives_one_finding(contract, text, rule, remedy, auto_complete):
    findings = judged(contract, text, auto_complete)
    assert short(findings) == [rule]
    assert remedy in findings[0].remedy


@pytest.mark.parametrize(("contract", "text", "on", "off"), COMPLETED, ids=range(len(COMPLETED)))
def test_auto_complete(contract, text, on, off):
    assert short(judged(contract, text)) == on
    assert off is None or short(judged(contract, text, auto_complete=False)) == off


def test_no_config_raises_with_another_cases_engine():
    cases = [case[:2] for case in (*SERVED, *BROKEN, *COMPLETED)]
    documents = [parse(text, "c") for text in dict.fromkeys(text for _, text in cases)]
    rules = {
        finding.rule
        for contract in dict.fromkeys(contract for contract, _ in cases)
        for document in documents
        for auto_complete in (True, False)
        for finding in judge_engine(document, contract, auto_complete=auto_complete)
        if isinstance(finding, Finding)
    }
    assert len(rules) == 11


def test_many_wrong_names_are_each_reported():
    contract = engine(*(tensor(f"x{n}", "1..8 3") for n in range(60)), output("y", "1..8 3"))
    text = "max_batch_size: 8" + "".join(f" {entry('input', f'in{n}', 3)}" for n in range(60))
    found = judged(contract, text)
    assert set(short(found)) == {"name-mismatch"}
    assert {f.tensor for f in found} == {f"{start}{n}" for start in ("x", "in") for n in range(60)}


def test_open_axes_are_one_warning_with_their_ranges():
    (finding,) = judge_engine(parse(config(0, "-1, -1", "-1, -1"), "c"), OPEN, auto_complete=True)
    assert (finding.rule, finding.level) == ("triton-axis-bounded", "warning")
    assert "axis 0: 1..8\n  input x, axis 1: 2..16" in finding.message


def test_an_output_that_a_network_only_shows_to_be_fixed():
    y = output("y", "1..8 3")
    contract = engine(tensor("x", "1..8 3"), replace(y, shape=(-1, UNKNOWN)))
    assert judged(contract, config()) == judged(contract, "") == []
    assert short(judged(contract, config(y="4"))) == ["dims-mismatch"]


@pytest.mark.parametrize(
    "style",
    [
        'input [ {\nname: "x" dims: 3 }, # dims: 9 }\n{ name: "h"\n\ndims: [6] } ]',
        'input {\nname: "x" dims: 3 }\ninput <\nname: "h"\ndims: 6 >',
        'input: [{ name: "x" dims: 3 }]\noutput []\ninput [\n{ name: "h"\ndims: 6 }]',
    ],
)
def test_a_finding_has_the_line_of_its_field(style):
    (finding,) = judged(STATEFUL, style)
    assert (finding.file, finding.line, finding.tensor) == ("config.pbtxt", 5, "h")
    assert finding.message.startswith("config.pbtxt, line 5: input h is [-1, 6]")
