"""Tool definitions: read, checked, and turned into what the judge knows of each."""
