"""Slurm: three sources of job context, the prolog and epilog hook, and draining."""
