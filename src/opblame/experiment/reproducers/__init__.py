"""Folders that show one node's problem without opblame."""
