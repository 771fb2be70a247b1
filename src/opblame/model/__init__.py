"""Defines the vocabulary that every other layer uses. Nothing here knows a file format or a runtime.

Read `compilation` first, which has nodes, stages, lines and launches. `timing` has what a run measures,
and `capture` puts both together.
"""
