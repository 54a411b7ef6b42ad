"""What simulated jobs do to their nodes."""

from dataclasses import dataclass

import numpy as np

from rackwatch.models.arrays import Array


@dataclass(frozen=True)
class Application:
    use: float  # of its CPUs
    intensity: float  # power for that use: vector code is near 1, pointer chasing near 0.6
    memory_traffic: float
    memory_pct: float
    gpu_use: float = 0
    phase_min: int = 0  # the length of each phase, if it has them
    phase_depth: float = 0
    checkpoint_min: int = 0
    rank_zero: float = 1  # how much harder its first node works
    cache_pct: float = 0  # page cache fills memory up to this
    growth_pct: float = 0  # memory that it takes on evenly over its run


CPU_APPLICATIONS = {
    "linpack": Application(0.99, 1.0, 0.6, 70),
    "weather": Application(0.95, 0.82, 0.8, 35, checkpoint_min=45),
    "chemistry": Application(0.9, 0.9, 0.4, 25, phase_min=50, phase_depth=0.35),
    "genomics": Application(0.6, 0.7, 0.5, 20, cache_pct=92),
    "fluids": Application(0.78, 0.85, 0.7, 30, rank_zero=1.25, checkpoint_min=90),
    "mesh": Application(0.85, 0.75, 0.9, 15, growth_pct=35),
    "analysis": Application(0.35, 0.65, 0.2, 10, phase_min=15, phase_depth=0.7),
    "sampling": Application(0.55, 0.95, 0.1, 5),
    "notebook": Application(0.03, 0.7, 0.05, 8),
}
GPU_APPLICATIONS = {
    "training": Application(0.08, 0.8, 0.3, 30, gpu_use=0.95, checkpoint_min=60, cache_pct=85),
    "inference": Application(0.04, 0.7, 0.1, 15, gpu_use=0.6, phase_min=8, phase_depth=0.85),
    "dynamics": Application(0.3, 0.9, 0.3, 10, gpu_use=0.8),
}
APPLICATIONS = CPU_APPLICATIONS | GPU_APPLICATIONS
_START_UP_MIN = 3
_CHECKPOINT_MIN = 3


def activity(application: Application, age_min: Array, seed: int) -> tuple[Array, Array]:
    """How hard a job works at each age, and whether it is writing a checkpoint."""
    level = np.clip((age_min + 1) / _START_UP_MIN, 0, 1)
    level *= 1 + 0.015 * np.sin(age_min / 7 + seed) + 0.01 * np.sin(age_min / 41 + 2 * seed)
    if application.phase_min:
        phase = age_min // (application.phase_min * (0.6 + seed % 9 / 10))
        level *= 1 - application.phase_depth * (np.sin(phase * 12.9898 + seed) * 437.5 % 1 < 0.4)
    period = application.checkpoint_min
    writing = age_min % period >= period - _CHECKPOINT_MIN if period else age_min < 0
    return level, writing


def memory_pct(application: Application, age_min: Array, length_min: float, seed: int) -> Array:
    own = application.memory_pct * (1 - np.exp(-age_min / 4))
    own += application.growth_pct * age_min / length_min
    filling = 1 - np.exp(-age_min / (20 + seed % 150))
    used: Array = own + np.maximum(application.cache_pct - own, 0) * filling
    return used
