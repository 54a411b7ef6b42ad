"""A cluster with a job queue, physics, imperfect sensors, ordinary life and faults."""
