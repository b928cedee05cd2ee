"""From datasets on disk to batches. Nothing here starts a JAX device."""
