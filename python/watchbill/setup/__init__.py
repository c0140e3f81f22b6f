"""Finding components, and setting their tasks up in a work directory."""
