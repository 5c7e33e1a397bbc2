"""Runs a kernel written for one member over a batch: float64, shape buckets, chunks, threads and devices."""

from .batch import Batched, Derived, run
from .devices import in_threads, on_cpu
from .shapes import bucket, pad

__all__ = ["Batched", "Derived", "bucket", "in_threads", "on_cpu", "pad", "run"]
