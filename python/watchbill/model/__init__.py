"""What a user declares: components, tasks, steps, their resources and their shared inputs."""
