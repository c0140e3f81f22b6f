"""What set-up leaves in a work directory, and the plan of a run that is read from it."""
