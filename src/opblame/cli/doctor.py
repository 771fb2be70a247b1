"""Defines `opblame doctor`."""

import click

import opblame
from opblame.cli.printing import print_answer
from opblame.cli.shared_options import json_option


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Show what works on this machine, and how to get the rest.

    Example: opblame doctor
    """
    from opblame.views.doctor import draw_doctor

    print_answer(opblame.doctor(), as_json, draw_doctor)
