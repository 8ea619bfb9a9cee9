"""The same engine over HTTP, in the shapes that TypeSafe's SDK expects."""
