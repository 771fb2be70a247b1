"""Defines the answers. Each is what the Python API returns and what `--json` prints; see docs/reference/json.md."""
