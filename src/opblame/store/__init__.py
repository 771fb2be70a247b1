"""The capture file: SQLite, described in docs/capture.md."""
