"""What every other package may use: refusals, whole files, digests and spelling hints."""
