"""Inference: raw observations in, the robot's own units out."""

from octojax.policy.policy import Policy

__all__ = ["Policy"]
