"""The `compositecd` command."""

from compositecd.cli.command import main

__all__ = ["main"]
