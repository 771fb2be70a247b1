"""The answers about oneDNN's logs."""
