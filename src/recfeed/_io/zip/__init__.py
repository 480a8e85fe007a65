"""Zip archives, which `Storage` shows as folders: `pets.zip/cat/0.jpg` is a member."""
