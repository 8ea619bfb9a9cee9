"""Fit heads, and if asked the encoder too, to a site's own rows, and write a new bundle."""
