"""Choose a tool by meaning, by words and by how well its arguments fit."""
