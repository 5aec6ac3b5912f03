"""Write the healthy models into a folder, in FP32, with weights that FP16 holds exactly.

usage: python -m exports.export FOLDER [NAME...]    (needs torch, timm and transformers 4)
"""

import sys
import warnings
from pathlib import Path

import timm
import torch
import transformers
from torch import nn

from exports import MODELS


class Model(nn.Module):
    """`head` takes `body` and the inputs, and returns the outputs by name."""

    def __init__(self, body, head):
        super().__init__()
        self.body, self.head = body, head

    def forward(self, *inputs):
        return self.head(self.body, *inputs)


def pretrained(kind, name, **keywords):
    return kind.from_pretrained(name, attn_implementation="eager", **keywords)


def minilm():
    def head(body, ids, mask, types):
        hidden, weights = body(ids, mask, types)[0], mask.unsqueeze(-1).float()
        return {"hidden": hidden, "embedding": (hidden * weights).sum(1) / weights.sum(1)}

    return Model(pretrained(transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2"), head)


def _with_cache(body, ids, mask, positions, *past):
    cache = transformers.DynamicCache.from_legacy_cache(
        list(zip(past[::2], past[1::2], strict=True))
    )
    total, new = mask.shape[1], ids.shape[1]
    earlier = torch.arange(total) <= torch.arange(total - new, total)[:, None]
    hiding = (1 - earlier.float() * mask[:, None, None, :].float()) * -1e4
    found = body(ids, attention_mask=hiding, position_ids=positions, past_key_values=cache)
    layers = enumerate(found.past_key_values.to_legacy_cache())
    present = {
        f"present.{i}.{k}": v
        for i, pair in layers
        for k, v in zip(("key", "value"), pair, strict=True)
    }
    return {"hidden": found[0], **present}


def distilgpt2():
    body = pretrained(transformers.GPT2Model, "distilbert/distilgpt2", n_layer=3)
    return Model(body, _with_cache)


def llama():
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "attn_implementation": "eager"}
    config = transformers.LlamaConfig(initializer_range=0.1, **sizes, **heads)
    return Model(transformers.LlamaForCausalLM(config), _with_cache)


def detr():
    def head(body, images, sizes):
        found = body(pixel_values=images)
        scores, places = found.logits.softmax(-1)[..., :-1].flatten(1).topk(30)
        boxes = found.pred_boxes.gather(1, (places // 91).unsqueeze(-1).expand(-1, -1, 4))
        centres, extents = boxes.split(2, -1)
        corners = torch.cat((centres - extents / 2, centres + extents / 2), -1)
        scaled = corners * sizes.repeat(1, 2).unsqueeze(1)
        return {"labels": places % 91, "boxes": scaled, "scores": scores}

    kind = transformers.DetrForObjectDetection
    return Model(pretrained(kind, "facebook/detr-resnet-50", use_pretrained_backbone=False), head)


def wav2vec2():
    def head(body, audio, lengths):
        hidden = body.feature_projection(body.feature_extractor(audio).transpose(1, 2))[0]
        frames = (lengths - 80) // 320
        valid = torch.arange(hidden.shape[1]) < frames[:, None]
        hidden = hidden * valid.unsqueeze(-1)
        hidden = body.encoder.layer_norm(hidden + body.encoder.pos_conv_embed(hidden))
        for layer in body.encoder.layers:
            hidden = layer(hidden, attention_mask=(~valid)[:, None, None, :] * -1e4)[0]
        return {"hidden": hidden, "frames": frames}

    name = "facebook/wav2vec2-base-960h"
    return Model(pretrained(transformers.Wav2Vec2Model, name, num_hidden_layers=4), head)


def conformer():
    def head(body, features, lengths):
        hidden = body[0](features).transpose(1, 2)
        padding = torch.arange(hidden.shape[1]) >= ((lengths + 1) // 2)[:, None]
        for layer in body[1:-1]:
            query, key, value = layer(nn.functional.layer_norm(hidden, [96])).chunk(3, -1)
            scores = (query @ key.transpose(1, 2)).masked_fill(padding[:, None], -1e4)
            hidden = hidden + scores.softmax(-1) @ value
        return {"letters": body[-1](hidden).log_softmax(-1)}

    layers = (nn.Linear(96, 3 * 96) for _ in range(3))
    return Model(nn.ModuleList((nn.Conv1d(80, 96, 3, 2, 1), *layers, nn.Linear(96, 30))), head)


def resnet18():
    body = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return Model(body, lambda body, images: {"logits": body(images)})


def resnet18_pixels():
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def head(body, images):
        return {"scores": body((images / 255 - mean) / spread).softmax(-1)}

    return Model(resnet18().body, head)


def denoiser():
    def head(body, sample, timestep, label):
        angles = timestep[:, None].float() * torch.exp(torch.arange(16) * -0.6)
        condition = body[0](torch.cat((angles.sin(), angles.cos()), -1)) + body[1](label)
        return {"noise": body[3](nn.functional.silu(body[2](sample) + condition[..., None, None]))}

    convolutions = nn.Conv2d(4, 32, 3, 1, 1), nn.Conv2d(32, 4, 3, 1, 1)
    return Model(nn.ModuleList((nn.Linear(32, 32), nn.Embedding(10, 32), *convolutions)), head)


def write(folder, name):
    torch.manual_seed(0)
    entry, model = MODELS[name], globals()[name.replace("-", "_")]().eval().half().float()
    least, shapes, most = (entry.shapes(*sizes) for sizes in entry.sizes)
    floats = ("images", "audio", "features", "sample", "past")
    example = tuple(
        torch.rand(shape) if n.startswith(floats) else torch.ones(shape, dtype=torch.long)
        for n, shape in shapes.items()
    )
    axes = {n: [i for i, size in enumerate(s) if size != most[n][i]] for n, s in least.items()}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        outputs = list(model(*example))
        names = {"input_names": list(shapes), "output_names": outputs, "dynamic_axes": axes}
        path = str(folder / f"{name}.onnx")
        torch.onnx.export(model, example, path, opset_version=17, dynamo=False, **names)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        write(folder, name)
