"""bench/run imports each module of this folder, and so finds the functions that are marked with @figure."""
