"""The answers. Each is at once what the Python API returns and what `--json` prints; see docs/json.md."""
