"""Earthquake catalogs from continuous seismograms."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quakedetect.api import Result, detect_stream

__all__ = ["Result", "detect_stream"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without NumPy.
    if name not in __all__:
        raise AttributeError(name)
    from quakedetect import api

    return getattr(api, name)
