"""Shows the answers about oneDNN's logs."""
