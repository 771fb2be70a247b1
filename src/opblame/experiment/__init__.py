"""Runs models: for a recording, a comparison, a check, a load test or a reproducer. It also runs imports."""
