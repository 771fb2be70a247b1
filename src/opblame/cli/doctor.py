import click

import opblame
from opblame.cli.common import answer, json_option


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """What works on this machine, and how to get the rest.

    Example: opblame doctor
    """
    from opblame.views.doctor import draw_doctor

    answer(opblame.doctor(), as_json, draw_doctor)
