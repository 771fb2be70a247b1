"""Runs inside the user's own program, to log its calls of models and to keep a few of them.

That program's Python may have no opblame, so `startup.py` loads this package by its path. Its modules
import each other by relative names, import only the standard library, and run on Python 3.8. The same holds
for each tool's `hook.py`, which may also use its runtime.
"""
