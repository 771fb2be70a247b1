"""Answers questions about a whole program, from its workloads and their captures."""
