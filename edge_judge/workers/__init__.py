"""Worker processes, which hold the models, and their supervision from the front process."""
