"""Defines the answers. Each is what the Python API returns and what `--json` prints.

See docs/reference/json.md.
"""
