"""NodeSentry: a Transformer with a mixture of experts for each workload pattern."""

from rackwatch.models.detectors.nodesentry.detector import NodeSentry

__all__ = ["NodeSentry"]
