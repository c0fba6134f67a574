"""Names the mistakes of Triton kernels that run under Triton's interpreter."""

from .accesses import check_symmetric, describe, fail, watch

__all__ = ["check_symmetric", "describe", "fail", "watch"]
