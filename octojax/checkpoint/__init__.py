"""Orbax checkpoints that hold everything a policy means."""
