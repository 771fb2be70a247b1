"""Names the models and the marked lines of `torch_nets.py`, without importing PyTorch."""

from pathlib import Path

import opblame

NETS = Path(__file__).with_name("torch_nets.py")


def net(function, file=NETS):
    return f"{file}:{function}"


def line_of(mark):
    [number] = [
        number for number, text in enumerate(NETS.read_text().splitlines(), 1) if f"# <{mark}>" in text
    ]
    return number


def place_of(mark):
    return f"{NETS.name}:{line_of(mark)}"


def record_net(function, on, folder, **options):
    return opblame.record(net(function), on, folder / f"{function}.opb", **{"runs": 20} | options)


def findings_of(run, kind):
    return [finding for finding in run.top()["findings"] if finding["kind"] == kind]
