"""The way out: render, split, send."""
