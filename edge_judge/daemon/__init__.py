"""The front process: it owns the socket, the clock and the fallback, and loads no model."""
