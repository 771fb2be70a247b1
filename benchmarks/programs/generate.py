"""Has distilgpt2 continue five prompts, through the `generate` of transformers."""

import torch
from own_clock import print_result, timed
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = [
    "The compiler fused the two loops into one, and after that the model was",
    "When the engineer opened the profile she saw that most of the time went to",
    "A cache is worth its memory only for as long as the program keeps",
    "Nobody had measured the service since the spring, so on Monday the team",
    "The second release was slower than the first, although the change had only",
]


def main():
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    call = type(model).__call__

    def timed_call(self, **inputs):
        with timed("prompt" if inputs["input_ids"].shape[1] > 1 else "decode"):
            return call(self, **inputs)

    type(model).__call__ = timed_call
    outputs = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, min_new_tokens=48, max_new_tokens=48, do_sample=False)
        outputs.append(tokens[0].tolist())
    print_result(outputs)


if __name__ == "__main__":
    main()
