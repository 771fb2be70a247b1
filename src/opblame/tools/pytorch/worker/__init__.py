"""Runs inside the worker, in a Python that need have only PyTorch and numpy.

`hosted.py` loads this package by its path, and so does `hook.py` inside a user's program. So its modules
import each other by relative names, import nothing of opblame but `runtime/arrays.py`, and run on Python 3.8.
"""
