"""Which places in a file are a tensor's whole name."""

from pathlib import Path

import pytest

from pytest_trt.rules.contract.callers import language, whole_strings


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
        (".yaml", "name: &first output"),
        (".yaml", "- !!str output"),
        (".yaml", "  output: [1, 3]"),
        (".sh", "trtexec --shapes=output:1x3"),
        (".sh", "NAME=${NAME:-output}"),
        (".sh", "./app --tensors boxes output"),
        ("", "ENV NAME output"),
        (".py", "context.run(output=buffer)"),
        (".py", "context.run(mask=np.zeros((1, 3)), output = buffer)"),
        (".py", 'half = size // 2, " # ", results["output"]'),
        (".cpp", 'get("a // b", /* name */ "output"); // last'),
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
        (".cpp", 'get("logits"); // was "output"'),
        (".cpp", '/* "output" */'),
        (".py", '#get("output")'),
        (".yaml", "name: logits  # was: output"),
        (".py", "subprocess.run(command, output=1), save(output=1), run(output == 1)"),
        (".py", "def run(output=None):"),
        (".sh", "cp -r build output"),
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


def test_a_keyword_on_a_line_of_its_own():
    assert list(whole_strings("c.run(\n  a=1,\n  b=2,\n)", ["b"], ".py")) == [(3, "b")]


def test_the_language_of_a_template_and_of_a_script():
    assert language(Path("main.cpp.in"), "") == ".cpp"
    assert language(Path("infer"), "#!/usr/bin/env python3\n") == ".py"
