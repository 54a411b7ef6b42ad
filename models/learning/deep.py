"""Trains and exports PyTorch models. Importing this is what needs the `deep` extra."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from rackwatch.core.errors import InputError
from rackwatch.models.learning.onnx_export import OPSET, check_export

try:
    import torch
except ModuleNotFoundError:
    raise InputError(
        "training nodesentry or cloudens needs PyTorch: pip install '.[deep]' in the checkout, "
        "or choose another detector"
    ) from None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable, and on one thread, which is the fastest for models this small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def minimise(
    model: torch.nn.Module, batch_loss: Callable[[], Any], updates: int, rate: float
) -> None:
    """Adam, at a rate that falls to zero over the second half."""
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
    for update in range(updates):
        optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - update / updates))
        optimiser.zero_grad()
        batch_loss().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimiser.step()


def export(model: torch.nn.Module, *sample: NDArray[Any]) -> bytes:
    """As ONNX for any batch size. It is traced on part of the sample and checked on all of it."""
    tensors = [torch.from_numpy(part) for part in sample]
    names = [f"input{index}" for index in range(len(sample))]
    file: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer's doubts are what the check settles
        torch.onnx.export(
            model.eval(),
            tuple(tensor[:2] for tensor in tensors),
            file,
            input_names=names,
            dynamic_axes={name: {0: "batch"} for name in names},
            opset_version=OPSET,
            dynamo=False,
        )
        expected = model(*tensors).numpy()
    check_export(file.getvalue(), list(sample), expected)
    return bytes(file.getvalue())
