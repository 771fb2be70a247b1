"""PyTorch models for the tests, each as `FILE.py:FUNCTION`. Only workers import this file.

A comment with a name in angle brackets lets a test find its line.
"""

import os

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, is_slow):
        super().__init__()
        self.fc = nn.Linear(16, 16)
        self.is_slow = is_slow

    def forward(self, x):
        y = self.fc(x)  # <product>
        y = y.abs() + 1  # <before>
        if self.is_slow:
            y = torch.lgamma(y)  # <planted>
        return x * y.clamp(max=1)  # <after>


class Planted(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block(index == 2) for index in range(4))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def planted():
    """Four equal layers. In the third, a slow line lies between two that Inductor fuses it with."""
    return Planted().eval(), (torch.randn(8192, 16),)


class Rewritten(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 16, 3, padding=1)
        self.norm = nn.BatchNorm2d(16)

    def forward(self, image):
        x = self.conv(image)  # <conv>
        x = self.norm(x)  # <norm>
        x = torch.relu(x)  # <relu>
        query, key, value = x[:, :4], x[:, 4:8], x[:, 8:12]
        scores = torch.matmul(query, key.transpose(-2, -1))  # <scores>
        scores = scores.div(4.0)
        weights = scores.softmax(dim=-1)  # <softmax>
        return weights.matmul(value)  # <values>


def rewritten():
    """With `freezing`, Inductor's patterns replace the convolution and the attention."""
    return Rewritten().eval(), (torch.randn(1, 3, 32, 32),)


def scaled(x, factor):
    if factor > 1:  # <guard>
        x = x + 1
    torch._dynamo.graph_break()  # <explicit>
    return x * factor


def interrupted_forward(x):
    x = x.sin()
    if x.sum() > -1e9:  # <branch>
        x = x.cos()
    return scaled(scaled(x, 1.0), 2.0)


def interrupted():
    return interrupted_forward, (torch.randn(64),)


def tiny():
    return (lambda x: x.sin() + 1), (torch.ones(64),)  # <tiny>


def wrong_forward(x):
    y = x.sin()
    y = torch.relu(y)  # <wrong>
    return y + 1


def wrong():
    """Inductor's own option `cpp.inject_relu_bug_TESTING_ONLY` miscompiles the ReLU."""
    return wrong_forward, (torch.randn(64),)


def forked_forward(x):
    y = x.sin()
    if os.environ.get("FAST_PATH"):
        y = y.round()  # <fork>
    return y + 1


def forked():
    return forked_forward, (torch.randn(64),)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(8))
        self.dropout = nn.Dropout(0.0)

    def forward(self, x):
        self.steps += 1
        return self.dropout(x.mul_(2) + self.steps)


def stateful():
    """It writes its input and a buffer, and was left in training mode."""
    return Counter(), {"x": torch.ones(8)}


def slow_python_forward(x):
    y = x.sin()  # <before the loop>
    total = sum(range(100_000))
    return y * total  # <after the loop>


def slow_python():
    return slow_python_forward, (torch.ones(8),)


def random_forward(x):
    return (x.sin() if os.urandom(1)[0] % 2 else x.cos()).abs() * 0


def random_path():
    return random_forward, (torch.ones(8),)


def unseeded():
    weight = torch.tensor(list(os.urandom(16)), dtype=torch.float32)
    return (lambda x: x * weight), (torch.ones(16),)
