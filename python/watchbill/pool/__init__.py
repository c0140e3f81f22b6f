"""The pool: an executor over a lease of workers. Its dispatcher and worker loop are in C++."""

from watchbill.pool.step import step_pool

__all__ = ["step_pool"]
