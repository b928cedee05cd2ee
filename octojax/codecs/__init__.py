"""Reversible encodings of numbers, images and text. Free of JAX."""
