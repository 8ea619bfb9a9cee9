"""Decide the precision plan: observe, equalise, round, and search."""
