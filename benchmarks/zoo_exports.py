"""Exports ViT, GPT-2 and Whisper to ONNX, in an environment with torch, transformers and onnxscript.

python benchmarks/zoo_exports.py FOLDER
"""

import os
import sys
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}

import torch
from transformers import AutoModel

TOKENS = torch.ones(1, 32, dtype=torch.long)
MODELS = {
    "vit": ("google/vit-base-patch16-224", {"pixel_values": torch.zeros(1, 3, 224, 224)}),
    "gpt2": ("openai-community/gpt2", {"input_ids": TOKENS, "attention_mask": TOKENS.clone()}),
    "whisper": (
        "openai/whisper-tiny",
        {"input_features": torch.zeros(1, 80, 3000), "decoder_input_ids": TOKENS},
    ),
}


class Positional(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True))).last_hidden_state


def main() -> None:
    for name, (repository, inputs) in MODELS.items():
        if not (path := Path(sys.argv[1], f"{name}.onnx")).exists():
            model = AutoModel.from_pretrained(repository)
            model.config.use_cache = False
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.onnx.export(
                Positional(model, list(inputs)).eval(), tuple(inputs.values()), path, input_names=list(inputs)
            )


if __name__ == "__main__":
    main()
