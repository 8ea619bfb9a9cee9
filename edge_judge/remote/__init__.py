"""A second opinion from a judge elsewhere. Nothing leaves the box unless one is configured."""
