"""English and Chinese as tokens. No numpy here: operator rules use it in the front process."""
