from opblame.analysis.results.runs import Doctor
from opblame.views.screen import Screen


def draw_doctor(screen: Screen, result: Doctor) -> None:
    for row in result["rows"]:
        screen.paragraph(
            f"{'ok' if row['ok'] else 'NO'}  {row['name']}: {row['detail']}", "" if row["ok"] else "hot"
        )
        if row["fix"]:
            screen.paragraph(row["fix"], indent="    ")
    screen.notes(result["notes"])
