"""A policy's actions against the recorded ones, on episodes that it was not trained on."""

from octojax.evaluate.offline.job import evaluate
from octojax.evaluate.offline.report import Report

__all__ = ["Report", "evaluate"]
