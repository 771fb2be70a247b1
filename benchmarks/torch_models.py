"""Real models from Hugging Face as `FILE.py:FUNCTION`, for the benchmarks."""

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
