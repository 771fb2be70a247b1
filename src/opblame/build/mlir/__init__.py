"""Joins the files that a compiler left into the stages of one capture."""
