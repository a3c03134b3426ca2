"""Read task files, load and sample their data, and render each example as text."""
