"""The device of a worker, and random numbers that do not depend on other threads."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

_generator_lock = threading.RLock()


def select_device(worker_index: int) -> torch.device:
    """Return the GPU of the node's worker `worker_index`, or the CPU if no GPU is visible.

    Also restrict PyTorch to one CPU thread and to deterministic convolutions, so that results are repeatable.
    """
    use_one_thread()
    torch.backends.cudnn.deterministic = True
    gpu_count = count_gpus()
    return torch.device("cuda", worker_index % gpu_count) if gpu_count else torch.device("cpu")


def count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def use_one_thread() -> None:
    if torch.get_num_threads() > 1:  # Setting it also discards the cached convolution kernels.
        torch.set_num_threads(1)


def describe_devices() -> str:
    """Return the visible devices, such as "2 x NVIDIA H100 (PyTorch 2.16)"."""
    counts_by_name: Counter[str] = Counter(map(torch.cuda.get_device_name, range(count_gpus())))
    gpus = ", ".join(f"{count} x {name}" for name, count in counts_by_name.items())
    return f"{gpus or 'the CPU, since no GPU is visible here'} (PyTorch {torch.__version__})"


@contextmanager
def seed_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the default generators of the CPU and of `device`, and restore them on exit.

    All threads share these generators, so the block holds a lock.
    """
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with _generator_lock:
        states = [generator.get_state() for generator in generators]
        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


class SeededOperations(TorchDispatchMode):
    """Seeds each random operation of this thread, such as dropout, from `rng`; others take no lock."""

    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        super().__init__()
        self.rng, self.device = rng, device

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled, and importing the compiler takes over a second."""
        return False

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in operation.tags:
            return operation(*args, **kwargs or {})
        with seed_generators(int(self.rng.integers(2**63)), self.device):
            return operation(*args, **kwargs or {})
