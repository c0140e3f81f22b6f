"""Job scripts for Slurm and PBS, sized for the steps that they run."""
