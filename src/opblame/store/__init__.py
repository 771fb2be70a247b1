"""Reads and writes the capture file, an SQLite database that docs/reference/capture.md describes."""
