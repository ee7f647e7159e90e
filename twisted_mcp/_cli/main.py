"""See the package."""

from .._command.main import main

__all__ = ["main"]
