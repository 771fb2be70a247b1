"""Answers questions about oneDNN's log, which has operations in place of nodes and launches."""
