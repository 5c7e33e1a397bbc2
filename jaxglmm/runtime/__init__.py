"""Runs one member's kernel over a batch: float64, shape buckets, chunks, devices and executors."""

from ..numerics.settings import standard_settings
from .batch import Batched, run, task_slices
from .devices import in_threads, on_cpu
from .executors import current_executor, each, mapped, on_executor, takes_executor
from .programs import Derived, while_compiling
from .progress import Progress, ProgressLike
from .shapes import bucket, pad, paired

__all__ = [
    "Batched",
    "Derived",
    "Progress",
    "ProgressLike",
    "bucket",
    "current_executor",
    "each",
    "in_threads",
    "mapped",
    "on_cpu",
    "on_executor",
    "pad",
    "paired",
    "run",
    "standard_settings",
    "takes_executor",
    "task_slices",
    "while_compiling",
]
