"""Closed-loop rollouts, and success rates with their intervals."""
