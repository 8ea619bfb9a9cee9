"""Bind the values in a request to the parameters of a tool, guessing none."""
