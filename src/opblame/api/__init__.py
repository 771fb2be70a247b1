"""Holds the public functions. They are thin: each checks its arguments and calls the layers below."""
