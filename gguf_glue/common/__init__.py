"""Utilities that every stage uses: hashing, paths, output files, progress and formatting."""
