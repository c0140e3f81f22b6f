"""The Python side of a resident: what its fork server imports, and what its children do."""
