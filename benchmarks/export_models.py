"""Write resnet50.onnx (FP16) and bert.onnx (4 layers, FP32), with random weights, into a folder.

Two more are written if they are named: bert-pooled.onnx also has BERT's pooler, and resnet18.onnx
(FP32) is timm's pretrained resnet18.a1_in1k. Needs torch, and torchvision, transformers or timm.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import torch


def export(model, arguments, path, inputs, outputs, axes):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(),
            arguments,
            str(path),
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=dict.fromkeys(inputs, axes),
            opset_version=17,
            dynamo=False,
        )


def resnet50(path):
    import torchvision

    model = torchvision.models.resnet50().half().cuda()
    images = torch.rand(1, 3, 224, 224).half().cuda()
    export(model, (images,), path, ["images"], ["logits"], {0: "batch"})


def resnet18(path):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    export(model, (torch.rand(1, 3, 224, 224),), path, ["images"], ["logits"], {0: "batch"})


def bert(path, pooled=False):
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            config = transformers.BertConfig(num_hidden_layers=4, attn_implementation="eager")
            self.model = transformers.BertModel(config, add_pooling_layer=pooled)

        def forward(self, input_ids, attention_mask):
            output = self.model(input_ids=input_ids, attention_mask=attention_mask)
            return (output.last_hidden_state, output.pooler_output)[: 1 + pooled]

    ones = torch.ones(2, 16, dtype=torch.long)
    inputs, outputs = ["input_ids", "attention_mask"], ["hidden", "pooled"][: 1 + pooled]
    export(Encoder(), (ones, ones.clone()), path, inputs, outputs, {0: "batch", 1: "sequence"})


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    writers = {"resnet18": resnet18, "resnet50": resnet50, "bert": bert}
    writers["bert-pooled"] = partial(bert, pooled=True)
    for name in sys.argv[2:] or ("resnet50", "bert"):
        writers[name](folder / f"{name}.onnx")
