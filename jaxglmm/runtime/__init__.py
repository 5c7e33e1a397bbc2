"""Runs one member's kernel over a batch: float64, shape buckets, chunks, devices and executors."""

from ..numerics.settings import standard_settings
from .batch import Batched, run, task_slices
from .devices import in_threads, on_cpu
from .executors import current_executor, each, mapped, on_executor, takes_executor
from .programs import Derived, while_compiling
from .progress import Progress, ProgressLike
from .shapes import avoid_batch_of_one, bucket, chunks, pad

__all__ = [
    "Batched",
    "Derived",
    "Progress",
    "ProgressLike",
    "bucket",
    "chunks",
    "current_executor",
    "each",
    "in_threads",
    "mapped",
    "on_cpu",
    "on_executor",
    "pad",
    "avoid_batch_of_one",
    "run",
    "standard_settings",
    "takes_executor",
    "task_slices",
    "while_compiling",
]
