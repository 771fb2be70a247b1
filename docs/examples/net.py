"""The first tutorial's model: four equal blocks, of which the third compresses its activations."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, compresses):
        super().__init__()
        self.up = nn.Linear(16, 256)
        self.down = nn.Linear(256, 16)
        self.compresses = compresses

    def forward(self, x):
        y = self.up(x)
        y = torch.relu(y) + 1
        if self.compresses:
            y = y**0.25
        return x + self.down(y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block(compresses=index == 2) for index in range(4))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def build():
    return Net().eval(), (torch.randn(512, 16),)
