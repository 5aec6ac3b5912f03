"""Write resnet50.onnx (FP16) and bert.onnx (4 layers, FP32), with random weights, into a folder.

More are written if they are named. bert-pooled.onnx also has BERT's pooler. These are pretrained,
in FP32: resnet18, detr, minilm, and detector, which is DETR followed by NonMaxSuppression. Needs
torch, and torchvision, transformers or timm.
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


def minilm(path):
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            name = "sentence-transformers/all-MiniLM-L6-v2"
            self.model = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")

        def forward(self, input_ids, attention_mask):
            hidden = self.model(input_ids, attention_mask).last_hidden_state
            weights = attention_mask.unsqueeze(-1).float()
            return hidden, (hidden * weights).sum(1) / weights.sum(1)

    ones = torch.ones(2, 16, dtype=torch.long)
    inputs, outputs = ["input_ids", "attention_mask"], ["hidden", "embedding"]
    export(Encoder(), (ones, ones.clone()), path, inputs, outputs, {0: "batch", 1: "sequence"})


def detr(path, nms=False):
    import torchvision
    import transformers

    class Detector(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.DetrForObjectDetection.from_pretrained(
                "facebook/detr-resnet-50", use_pretrained_backbone=False
            )

        def forward(self, images):
            output = self.model(pixel_values=images)
            if not nms:
                return output.logits, output.pred_boxes
            scores, classes = output.logits[0].softmax(-1)[:, :-1].max(-1)
            centres, sizes = output.pred_boxes[0].split(2, -1)
            boxes = torch.cat((centres - sizes / 2, centres + sizes / 2), -1)
            kept = torchvision.ops.nms(boxes, scores, 0.5)
            return boxes[kept], scores[kept], classes[kept]

    outputs = ["boxes", "scores", "classes"] if nms else ["logits", "boxes"]
    axes = {2: "height", 3: "width"} | ({} if nms else {0: "batch"})
    export(Detector(), (torch.rand(1, 3, 320, 320),), path, ["images"], outputs, axes)


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    writers = {"resnet18": resnet18, "resnet50": resnet50, "bert": bert}
    writers |= {"bert-pooled": partial(bert, pooled=True), "minilm": minilm}
    writers |= {"detr": detr, "detector": partial(detr, nms=True)}
    for name in sys.argv[2:] or ("resnet50", "bert"):
        writers[name](folder / f"{name}.onnx")
