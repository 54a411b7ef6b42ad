"""Rackwatch: explained fault alerts for HPC clusters."""
