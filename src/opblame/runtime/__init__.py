"""Runs programs and models in other processes, and samples them."""
