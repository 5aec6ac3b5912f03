"""Write the zoo's models in FP32, and the photographs that they are given, into a folder.

usage: python -m zoo.export FOLDER [NAME...]    (needs torch, torchvision, timm, transformers 4 and scikit-image)
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers
from export_models import export
from skimage import data, transform
from torch import nn

from zoo import ZOO


class Model(nn.Module):
    """`head` takes `body` and the inputs, and returns the outputs by name."""

    def __init__(self, body, head=lambda body, x: {"logits": body(x)}):
        super().__init__()
        self.body, self.head = body, head

    def forward(self, *inputs):
        return self.head(self.body, *inputs)


def photographs(size):
    pictures = (data.astronaut(), data.chelsea(), data.coffee(), data.rocket())
    resized = np.stack([transform.resize(picture, (size, size)) for picture in pictures])
    return ((resized - 0.45) / 0.225).transpose(0, 3, 1, 2).astype(np.float32)


def settled(body):
    """Give random weights the biases and the batch statistics that training would."""
    with torch.no_grad():
        for name, parameter in body.named_parameters():
            if "bias" in name:
                parameter.normal_(0, 0.1)
        for module in body.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.reset_running_stats()
                module.momentum = None
        body.train()(torch.cat((torch.from_numpy(photographs(224)), torch.rand(4, 3, 224, 224))))
    return body


def pretrained(kind, name, **keywords):
    return kind.from_pretrained(name, attn_implementation="eager", **keywords)


def resnet18():
    def head(body, images):
        logits = body(images)
        return {"logits": logits, "top5": logits.topk(5).indices}

    return Model(timm.create_model("resnet18.a1_in1k", pretrained=True), head)


def dinov2():
    body = pretrained(transformers.AutoModel, "facebook/dinov2-small")
    # TensorRT 8.5 has no bicubic Resize, so the positions are resized here, once.
    fixed = body.embeddings.interpolate_pos_encoding(torch.zeros(1, 257, 384), 224, 224).detach()
    body.embeddings.interpolate_pos_encoding = lambda *arguments: fixed
    return Model(body, lambda body, images: {"hidden": body(images).last_hidden_state})


def detr():
    def head(body, images):
        found = body(pixel_values=images)
        scores, places = found.logits.softmax(-1)[..., :-1].flatten(1).topk(30)
        queries = (places // 91).unsqueeze(-1).expand(-1, -1, 4)
        boxes = found.pred_boxes.gather(1, queries)
        return {"logits": found.logits, "scores": scores, "labels": places % 91, "boxes": boxes}

    kind = transformers.DetrForObjectDetection
    return Model(pretrained(kind, "facebook/detr-resnet-50", use_pretrained_backbone=False), head)


def minilm():
    def head(body, input_ids, attention_mask):
        hidden, weights = body(input_ids, attention_mask)[0], attention_mask.unsqueeze(-1).float()
        return {"embedding": (hidden * weights).sum(1) / weights.sum(1)}

    name = "sentence-transformers/all-MiniLM-L6-v2"
    return Model(pretrained(transformers.AutoModel, name), head)


def whisper():
    body = pretrained(transformers.WhisperModel, "openai/whisper-tiny").encoder
    return Model(body, lambda body, features: {"hidden": body(features).last_hidden_state})


def distilgpt2():
    def head(body, input_ids, attention_mask):
        causal = torch.ones(64, 64).tril() * attention_mask[:, None, None, :]
        hidden = body.wte(input_ids) + body.wpe.weight[:64]
        for block in body.h:
            hidden = block(hidden, attention_mask=(causal - 1) * 1e4)[0]
        last = body.ln_f(hidden)[:, -1]
        return {"logits": nn.functional.linear(last, body.wte.weight, torch.zeros(50257))}

    return Model(pretrained(transformers.GPT2Model, "distilbert/distilgpt2"), head)


def mobilenet():
    return Model(settled(torchvision.models.mobilenet_v3_small()))


def efficientnet():
    return Model(settled(torchvision.models.efficientnet_b0(stochastic_depth_prob=0)))


def convnext():
    return Model(settled(timm.create_model("convnext_atto", ls_init_value=None)))


def swin():
    sizes = {"embed_dim": 48, "depths": (2, 2, 2), "num_heads": (3, 6, 12)}
    return Model(settled(timm.models.SwinTransformer(**sizes)))


def segmenter():
    body = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return Model(settled(body), lambda body, images: {"mask": body(images)["out"].argmax(1)})


def lstm():
    body = nn.ModuleList((nn.LSTM(40, 128, 2, batch_first=True), nn.Linear(128, 30)))
    return Model(body, lambda body, x: {"letters": body[1](body[0](x)[0]).log_softmax(-1)})


def _dense_detector():
    """Return a body, and a function that gives its 1,600 boxes in pixels and their 10 scores."""
    layers, widths = [], (3, 16, 32, 64, 64, 64)
    for index, sizes in enumerate(pairwise(widths)):
        layers += nn.Conv2d(*sizes, 3, 1 + (index < 3), 1), nn.BatchNorm2d(sizes[1]), nn.SiLU()
    steps = torch.arange(40) * 8.0 + 4
    centres = torch.cartesian_prod(steps, steps).flip(-1)

    def decode(body, images):
        raw = body(images).flatten(2).transpose(1, 2)
        reach = raw[..., :4].sigmoid() * 60
        boxes = torch.cat((centres - reach[..., :2], centres + reach[..., 2:]), -1)
        return boxes, (raw[..., 4:] * 4 - 4).sigmoid()

    return settled(nn.Sequential(*layers, nn.Conv2d(64, 14, 1))), decode


class EfficientNms(torch.autograd.Function):
    @staticmethod
    def forward(context, boxes, scores):
        return scores[:, 0, :1].int(), boxes[:, :100], scores[:, :100, 0], scores[:, :100, 0].int()

    @staticmethod
    def symbolic(graph, boxes, scores):
        limits = {"score_threshold_f": 0.25, "iou_threshold_f": 0.5, "max_output_boxes_i": 100}
        plain = {"background_class_i": -1, "box_coding_i": 0, "score_activation_i": 0}
        name = "TRT::EfficientNMS_TRT"
        return graph.op(name, boxes, scores, plugin_version_s="1", outputs=4, **limits, **plain)


def yolo_plugin():
    body, decode = _dense_detector()

    def head(body, images):
        found = EfficientNms.apply(*decode(body, images))
        return dict(zip(("count", "boxes", "scores", "classes"), found, strict=True))

    return Model(body, head)


def write(folder, name):
    torch.manual_seed(0)
    model, inputs = globals()[name.replace("-", "_")]().eval(), ZOO[name].inputs
    make = torch.ones if "input_ids" in inputs else torch.rand
    dtype = torch.long if "input_ids" in inputs else torch.float
    example = tuple(make(ZOO[name].batch, *shape, dtype=dtype) for shape in inputs.values())
    outputs = list(model(*example))
    export(model, example, folder / f"{name}.onnx", list(inputs), outputs, {0: "batch"})


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for size in (224, 320):
        np.savez(folder / f"photo-{size}.npz", images=photographs(size)[:1])
        np.savez(folder / f"calibration-{size}.npz", images=photographs(size))
    for name in sys.argv[2:] or ZOO:
        write(folder, name)
