"""Score labelled rows against a running daemon."""
