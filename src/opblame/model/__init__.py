"""The vocabulary. Nothing here knows a file format or a runtime."""
