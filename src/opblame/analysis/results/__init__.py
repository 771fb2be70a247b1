"""Defines the answers. Each is what the Python API returns and what `--json` prints; see docs/json.md."""
