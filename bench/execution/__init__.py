"""Planning runs and executing them, in local worker processes or as SLURM jobs."""
