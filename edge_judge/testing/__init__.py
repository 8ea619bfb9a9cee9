"""A real daemon on the simulator, for other projects' tests."""
