"""Runs one member's kernel over a batch: float64, shape buckets, chunks, devices and executors."""

from ..numerics.settings import standard_settings
from .batch import Batched, run, task_slices
from .devices import in_threads, on_cpu
from .executors import current_executor, mapped, on_executor, takes_executor
from .loaded import while_compiling
from .programs import Derived, PyTree
from .progress import Progress, ProgressLike
from .shapes import avoid_batch_of_one, bucket, chunks, pad
