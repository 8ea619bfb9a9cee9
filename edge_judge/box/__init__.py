"""Getting onto a board and checking it: the package, its installer, doctor and bench."""
