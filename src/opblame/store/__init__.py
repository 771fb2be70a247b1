"""Reads and writes the capture file, an SQLite database that docs/capture.md describes."""
