"""Seeing what a step or a piece uses, and judging later whether any of that has changed."""
