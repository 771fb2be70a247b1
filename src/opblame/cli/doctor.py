import opblame
from opblame.cli.common import Json, answer


def doctor(as_json: Json = False) -> None:
    """What works on this machine, and how to get the rest.

    Example: opblame doctor
    """
    from opblame.views.doctor import draw_doctor

    answer(opblame.doctor(), as_json, draw_doctor)
