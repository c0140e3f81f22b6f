"""Other people's programs, one folder for each. Only the commands import them."""
