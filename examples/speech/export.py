"""Export pretrained Whisper as an encoder, and as one step of a decoder with a cache.

python export.py [ENCODER]    # By default openai/whisper-tiny, as the decoder always is.
"""

import sys

import torch
from transformers import WhisperModel

TINY = "openai/whisper-tiny"
HEADS, HEAD_SIZE = 6, 64
CACHE = [f"{layer}.{part}" for layer in range(4) for part in ("key", "value")]


def heads(tensor):
    return tensor.unflatten(2, (HEADS, HEAD_SIZE)).transpose(1, 2)


def attend(attention, hidden, keys, values):
    scores = heads(attention.q_proj(hidden)) @ keys.transpose(2, 3) / HEAD_SIZE**0.5
    return attention.out_proj((scores.softmax(-1) @ values).transpose(1, 2).flatten(2))


class Step(torch.nn.Module):
    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def forward(self, token, encoder_hidden, *past):
        decoder, present = self.decoder, []
        hidden = decoder.embed_tokens(token) + decoder.embed_positions.weight[past[0].shape[2]]
        for layer, keys, values in zip(decoder.layers, past[::2], past[1::2], strict=True):
            own, normed = layer.self_attn, layer.self_attn_layer_norm(hidden)
            present.append(torch.cat((keys, heads(own.k_proj(normed))), 2))
            present.append(torch.cat((values, heads(own.v_proj(normed))), 2))
            hidden = hidden + attend(own, normed, *present[-2:])
            cross, normed = layer.encoder_attn, layer.encoder_attn_layer_norm(hidden)
            heard = (heads(project(encoder_hidden)) for project in (cross.k_proj, cross.v_proj))
            hidden = hidden + attend(cross, normed, *heard)
            hidden = hidden + layer.fc2(
                layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden)))
            )
        return decoder.layer_norm(hidden)[:, 0] @ decoder.embed_tokens.weight.T, *present


def export(module, file, inputs, outputs):
    """Every first axis is the batch. The third axis of the cache is its length."""
    axes = {name: {0: "batch"} for name in (*inputs, *outputs)}
    for name in axes:
        if "." in name:
            axes[name][2] = name.partition(".")[0]
    arguments = tuple(inputs.values())
    names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": axes}
    torch.onnx.export(module, arguments, file, opset_version=17, dynamo=False, **names)


def pretrained(name):
    return WhisperModel.from_pretrained(name, attn_implementation="eager").eval()


encoder = pretrained(sys.argv[1] if sys.argv[1:] else TINY).encoder
export(encoder, "encoder.onnx", {"features": torch.zeros(2, 80, 3000)}, ["hidden"])
first = {"token": torch.ones(2, 1, dtype=torch.int32), "encoder_hidden": torch.zeros(2, 1500, 384)}
past = {f"past.{name}": torch.zeros(2, HEADS, 3, HEAD_SIZE) for name in CACHE}
outputs = ["logits", *(f"present.{name}" for name in CACHE)]
export(Step(pretrained(TINY).decoder).eval(), "decoder.onnx", first | past, outputs)
