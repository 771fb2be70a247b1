"""Answers about a library's log, which has operations in place of nodes and launches."""
