"""What the commands call. Each call runs in a throwaway process."""
