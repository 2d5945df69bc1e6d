"""One prior over more rows than memory holds, on Dask."""

from ebshrink.core.request.errors import EbshrinkError


class MissingExtraError(EbshrinkError, ImportError):
    """Dask is not installed."""


try:
    import dask  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise MissingExtraError(
        f"work in parts, as for -o FOLDER/ or --scheduler, needs Dask, and {error.name} is missing. "
        "Install it with: pip install 'ebshrink[cluster]'"
    ) from None

from ebshrink.cluster.frames import FrameEstimate, estimate, estimate_counts  # noqa: E402

__all__ = ["FrameEstimate", "estimate", "estimate_counts"]
