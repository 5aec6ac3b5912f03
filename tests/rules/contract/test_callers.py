"""Which places in a file are a tensor's whole name."""

import pytest

from pytest_trt.rules.contract.callers import whole_strings


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".cpp", 'context->setTensorAddress("output", buffer);'),
        (".cpp", 'auto name = L"output";'),
        (".cpp", 'auto name = R"(output)";'),
        (".cpp", r'auto json = "{\"name\": \"output\"}";'),
        (".h", '#  define NAME "output"'),
        (".py", "print(f\"{results['output']}\")"),
        (".go", "name := `output`"),
        (".rs", '#[serde(rename = "output")]'),
        (".json", '{"output": [1, 2]}'),
        (".yaml", "name: output"),
        (".yaml", "name: output  # the scores"),
        (".yaml", "  - output"),
        (".yaml", "names: [boxes, output]"),
        (".yaml", "tensor: { name: output, size: 3 }"),
        (".launch", '<param name="tensor" value="output"/>'),
        (".launch", '<param name="tensors" value="[output, boxes]"/>'),
        (".launch", '<rosparam param="tensor">output</rosparam>'),
        (".txt", "output-blob-names=boxes;output"),
        (".txt", "output"),
        (".ini", 'names = "output,boxes"'),
        (".sh", "ros2 run a b -p tensor:=output -p size:=3"),
        ("", "infer --tensor output --fast"),
    ],
)
def test_a_whole_string(suffix, text):
    assert list(whole_strings(f"\n{text}\n", ["output"], suffix)) == [(2, "output")]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".cpp", 'get("output0"), get("raw_output"), get("output:0"), get("head/output");'),
        (".cpp", "float* output = run(input, output, size);"),
        (".cpp", 'log("output is empty"), log("no output");'),
        (".cpp", '  // This was called "output".'),
        (".py", "result = [output, other]"),
        (".py", '"""Return `output`."""'),
        (".yaml", "# name: output"),
        (".yaml", "output: screen"),
        (".yaml", "names: [output_0, output.1, output-2, /head/output, output:0, ns:output]"),
        (".yaml", "help: output of the model"),
        (".yaml", "help: the output"),
        (".launch", '<node output="screen"/><output>3</output>'),
        (".pbtxt", "output ["),
        (".ini", "[output]"),
        (".sh", "infer --output a.txt --folder=output/ > output"),
    ],
)
def test_no_whole_string(suffix, text):
    assert list(whole_strings(text, ["output"], suffix)) == []


def test_names_with_any_characters():
    names = ["/head/Add:0", "a.b", "a", "größe"]
    text = 'x: /head/Add:0\ny: a.b\nz: axb\nw: "gr\\u00f6\\u00dfe"'
    assert list(whole_strings(text, names, ".yaml")) == [(1, names[0]), (2, "a.b"), (4, "größe")]
