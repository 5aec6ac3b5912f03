"""Label files are read as each consumer reads them."""

import pytest
from msgspec.structs import replace
from support.contracts import engine, output, saved, tensor

from pytest_trt.facts.snapshot import Labels

NAMES = ("cat", "dog", "fox")
CONFIGS = {
    "triton": 'output { name: "y" label_filename: "labels.txt" }',
    "deepstream": "[property]\nonnx-file=m.onnx\nlabelfile-path=labels.txt",
}
MARKS, UNREAD = "consumer-setting-misleading", "consumer-file-unverified"


@pytest.mark.parametrize(
    ("consumer", "text", "names", "rules"),
    [
        ("triton", "cat\ndog\nfox\n\n", NAMES, []),
        ("triton", "a cat\na dog\na fox", NAMES, []),
        ("triton", "cat\n\nfox", (), []),
        ("triton", "cat\n\ndog\nfox", NAMES, ["triton-labels-mismatch"]),
        ("triton", "\ncat\ndog\nfox", (), ["triton-labels-mismatch"]),
        ("triton", "dog\ncat\nfox", NAMES, ["triton-labels-mismatch"]),
        ("triton", "cat\r\ndog\r\nfox\r\n", NAMES, [MARKS]),
        ("triton", "\ufeffcat\ndog\nfox", NAMES, [MARKS]),
        ("triton", "cat".encode("utf-16"), (), [UNREAD]),
        ("triton", "version https://git-lfs.github.com/spec/v1\n", (), [UNREAD]),
        ("triton", "a\n" * 1_000_001, (), [UNREAD]),
        ("deepstream", "cat\n\ndog\nfox\n", NAMES, []),
        ("deepstream", "cat\n \ndog\nfox", NAMES, ["deepstream-labels-mismatch"]),
        ("deepstream", "cat\r\ndog\r\nfox\r\n\r\n", NAMES, [MARKS]),
        ("deepstream", "cat\r\n\r\ndog\r\nfox", NAMES, [MARKS, "deepstream-labels-mismatch"]),
    ],
    ids=range(15),
)
def test_a_label_file(pytester, command, consumer, text, names, rules):
    contract = engine(tensor("x", "1..8 3 32 32"), output("y", "1..8 3"))
    contract = replace(contract, labels=Labels("onnx", names) if names else None)
    (pytester.path / "c.txt").write_text(CONFIGS[consumer])
    (pytester.path / "labels.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    verdict = command(consumer, "check", "c.txt", saved(contract, pytester.path / "m.json"))
    assert sorted(verdict.rules()) == rules
