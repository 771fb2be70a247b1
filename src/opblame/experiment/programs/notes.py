"""Words what is to be said about a program's run: its name, how it ended, and why nothing was logged."""

import re
from collections.abc import Sequence
from pathlib import Path

from opblame.model.errors import ProgramError
from opblame.model.notes import Unmeasured
from opblame.model.text import plural
from opblame.runtime.hook import log_layout as layout
from opblame.runtime.program_log import ProgramLog
from opblame.runtime.user_program import Ending

_PYTHON = re.compile(r"(python|pypy)[\d.]*(\.exe)?")
_FLAGS_THAT_SKIP_THE_HOOK = re.compile(r"-[a-zA-Z]*[IES][a-zA-Z]*")
_MODULE_NAME = re.compile(r"[\w.]+")


def program_name(command: Sequence[str]) -> str:
    """Returns the script or the module that a command runs, or else its first word."""
    for position, word in enumerate(command):
        if word == "-c":
            break
        if word.endswith(".py") and not word.startswith("-"):
            return Path(word).name
        follows_flag = position > 1 and command[position - 1] == "-m"
        if follows_flag and _PYTHON.fullmatch(Path(command[0]).name) and _MODULE_NAME.fullmatch(word):
            return word
    return Path(command[0]).name


def _why_no_hook(command: Sequence[str]) -> str:
    for position, word in enumerate(command):
        if _PYTHON.fullmatch(Path(word).name):
            for flag in command[position + 1 :]:
                if _FLAGS_THAT_SKIP_THE_HOOK.fullmatch(flag):
                    return f"Python skips it under {flag}, so leave that out"
                if not flag.startswith("-") or flag in ("-c", "-m"):
                    break
    return (
        "it needs a Python of 3.8 or later, started without -I, -E and -S and with our PYTHONPATH; "
        "for oneDNN in any program, use --on onednn"
    )


def nothing_logged_error(
    command: Sequence[str], ending: Ending, log: ProgramLog, runtimes: Sequence[str]
) -> ProgramError:
    """Returns the error for a program of which no call was logged."""
    name = program_name(command)
    if not log.has_started:
        message, hint = f"the hook never started, so {name} was not recorded", _why_no_hook(command)
    elif log.unhooked:
        message = f"no model was seen to run, since the hook could not patch {' and '.join(log.unhooked)}"
        hint = "try a later release of that runtime"
    elif not log.imported:
        message = f"no model ran: {name} imported none of {', '.join(runtimes)}"
        hint = "opblame sees only those, and only through Python; a child must keep our PYTHONPATH"
    else:
        message = f"no model ran: {name} imported {' and '.join(log.imported)}, and no call of one ended well"
        hint = "; ".join(log.notes) or "have it make a call before it ends; a server needs a request"
    if ending.status:
        message += f"; it {ending}"
    return ProgramError(message, hint, ending.exit_status)


def program_notes(ending: Ending, log: ProgramLog) -> list[str]:
    """Returns the notes on a run as a whole."""
    notes: list[str] = [
        Unmeasured(f"THE CALLS ARE NOT ALL SEEN: the hook could not patch {runtime}")
        for runtime in log.unhooked
    ]
    if ending.status or ending.has_timed_out:
        notes.append(f"the program {ending}; these are its calls up to then")
    failed = log.counters[layout.FAILED_CALLS]
    if failed:
        notes.append(f"{plural(failed, 'call')} raised an exception, whose time counts as outside")
    logged = sum(group.calls for model in log.models.values() for group in model.bins.values())
    unfinished = log.counters[layout.STARTED_CALLS] - logged - failed
    if unfinished > 0:
        notes.append(f"the end of {plural(unfinished, 'call')} was not seen, whose time counts as outside")
    return list(dict.fromkeys([*notes, *log.notes]))
