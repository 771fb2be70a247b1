"""Holds the commands, one to a file. Each imports what it needs when it runs, so that `--help` is quick."""
