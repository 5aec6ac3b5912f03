"""The forms that a PyTorch model comes in. These skip without torch."""

import numpy as np
import pytest

from pytest_trt.worker import protocol, source
from pytest_trt.worker.wire import pack, unpack

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

IDS, SCALE = np.array([[2, 0, 1]], np.int32), np.full((1, 3, 1), 2, np.float16)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.dropout = torch.nn.Linear(3, 4, bias=False), torch.nn.Dropout(0.5)
        self.table.weight.data = torch.arange(12.0).reshape(4, 3)

    def forward(self, ids, scale):
        hot = torch.nn.functional.one_hot(ids, 3).to(scale.dtype)  # It takes only INT64.
        return self.dropout(self.table(hot)) * scale


class OnlyHalf(Net):
    def forward(self, ids, scale):
        return super().forward(ids.long(), scale.half())


EXAMPLE = torch.tensor(IDS).long(), torch.tensor(SCALE).float()


@pytest.fixture
def answer(monkeypatch):
    def call(model, arrays, outputs):
        monkeypatch.setattr(source, "load", lambda *_: model)
        request = protocol.CallSource(pack(arrays), outputs, ())
        return source.LoadedSource(None, None, "").answer(request)

    return call


@pytest.mark.parametrize(
    "arrays", [{"scale": SCALE, "ids": IDS}, {"input_0": IDS, "input_1": SCALE}], ids=" ".join
)
@pytest.mark.parametrize(
    ("make", "precision"),
    [
        pytest.param(Net, None, id="training"),
        pytest.param(lambda: Net().half(), "FP16", id="half"),
        pytest.param(lambda: Net().bfloat16(), "BF16", id="bfloat16"),
        pytest.param(lambda: Net().double(), None, id="double"),
        pytest.param(lambda: OnlyHalf().half(), "FP16", id="only-half"),
        pytest.param(lambda: torch.jit.script(Net().half()), "FP16", id="script"),
        pytest.param(lambda: torch.jit.trace(Net().eval(), EXAMPLE), None, id="trace"),
        pytest.param(lambda: torch.jit.freeze(torch.jit.script(Net().eval())), None, id="frozen"),
        pytest.param(lambda: torch.nn.DataParallel(Net()).cpu(), None, id="parallel"),
        pytest.param(lambda: torch.export.export(Net().eval(), EXAMPLE), None, id="exported"),
    ],
)
def test_each_form_gives_the_same_answer(answer, make, precision, arrays):
    if torch.cuda.is_available() and isinstance(make(), torch.nn.DataParallel):
        pytest.skip("DataParallel insists on the GPU where there is one")
    reply = answer(make(), arrays, {"y": None})
    assert (unpack(reply.outputs)["y"] == 2 * np.arange(12).reshape(4, 3).T[IDS]).all()
    assert reply.precision == precision


def test_one_that_simulates_quantization_says_so(answer):
    model = torch.nn.Sequential(torch.ao.quantization.FakeQuantize())
    assert answer(model, {"x": SCALE}, {"y": None}).precision == "INT8"


def test_the_padding_of_an_encoder_is_computed_as_an_export_does(answer):
    layer = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    arrays = {"src": np.random.default_rng(0).random((1, 3, 4), "f")}
    arrays["src_key_padding_mask"] = np.array([[False, False, True]])
    reply = answer(torch.nn.TransformerEncoder(layer, 1), arrays, {"y": None})
    assert unpack(reply.outputs)["y"][0, 2].any()


def test_a_model_of_hugging_face_with_its_cache(answer):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=5, n_embd=8, n_layer=1, n_head=2)
    outputs = dict.fromkeys(("logits", "present.0.key", "present.0.value"))
    reply = answer(transformers.GPT2LMHeadModel(config), {"ids": IDS}, outputs)
    assert reply.inputs == {"ids": "input_ids"}
    assert [*reply.paths.values()] == ["logits", "past_key_values.0.0", "past_key_values.0.1"]
