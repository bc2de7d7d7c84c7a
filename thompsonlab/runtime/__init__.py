"""What every layer runs on: compiled programs and their cache, keys, files and progress."""
