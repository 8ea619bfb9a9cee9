"""Clients that keep the deadline even when the daemon does not."""
