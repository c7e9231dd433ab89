"""Ledgers with one bug each. Importing a module adds its ledgers to `WRONG`."""

from . import credits, hooks, matrix, stories, workers
from .registry import WRONG

__all__ = ["WRONG", "credits", "hooks", "matrix", "stories", "workers"]
