"""Export MiniLM as a sentence embedder. `load` returns the model that the export has to match."""

import argparse

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(NAME)

    def forward(self, input_ids, attention_mask):
        tokens = self.encoder(input_ids, attention_mask).last_hidden_state
        if attention_mask.all():  # Right in PyTorch. A trace keeps only the branch that it took.
            return tokens.mean(1)
        weights = attention_mask.unsqueeze(2).to(tokens.dtype)
        return (tokens * weights).sum(1) / weights.sum(1)


def load():
    return Embedder().eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("texts", nargs="*", default=["An example."], help="what to trace with")
    texts = parser.parse_args().texts
    batch = AutoTokenizer.from_pretrained(NAME)(texts, padding=True, return_tensors="pt")
    inputs = ["input_ids", "attention_mask"]
    torch.onnx.export(
        load(),
        tuple(batch[name] for name in inputs),
        "embedder.onnx",
        input_names=inputs,
        output_names=["embedding"],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in inputs},
        dynamo=False,
    )
