"""Lets a trained model travel to a worker process."""

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Portable:
    def __getstate__(self) -> dict[str, Any]:
        """Just the fields: cached onnxruntime sessions cannot be sent, and are rebuilt on use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
