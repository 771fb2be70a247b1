"""oneDNN's verbose logs, and the batch files of its benchmark program."""
