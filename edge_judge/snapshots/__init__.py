"""Decisions that feedback has confirmed, kept so that they can be made again without thought."""
