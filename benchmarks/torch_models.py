"""Real models from Hugging Face as `FILE.py:FUNCTION`, for the benchmarks."""

import os

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForImageClassification


def minilm():
    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    ids = torch.randint(1000, 20000, (1, 128))
    return model.eval(), {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def distilgpt2():
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return model.eval(), {"input_ids": torch.randint(1000, 20000, (1, 32))}


def resnet50():
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return model.eval(), {"pixel_values": torch.randn(1, 3, 224, 224)}


def tiny_ops():
    """MiniLM on one token, where most ops take a few microseconds."""
    model, _ = minilm()
    return model, {"input_ids": torch.tensor([[2000]])}


class Planted(torch.nn.Module):
    """It follows an activation with a slow line, between two quick ones that a compiler can fuse it with."""

    def __init__(self, activation, waves):
        super().__init__()
        self.activation = activation
        self.register_buffer("frequencies", torch.linspace(0.5, 2, waves))

    def forward(self, x):
        y = self.activation(x)
        ripple = (y.unsqueeze(-1) * self.frequencies).sin().exp().sum(-1)  # The planted line.
        return y + ripple * 1e-6


def planted():
    """Builds the model that PLANTED_MODEL names, with the slow line in its module PLANTED_MODULE."""
    model, inputs = globals()[os.environ["PLANTED_MODEL"]]()
    path = os.environ["PLANTED_MODULE"]
    model.set_submodule(path, Planted(model.get_submodule(path), int(os.environ["PLANTED_WAVES"])))
    return model.eval(), inputs
