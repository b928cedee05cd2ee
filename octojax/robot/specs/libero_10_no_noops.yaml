# LIBERO-10, the long tasks.
name: libero_10_no_noops
extends: libero_spatial_no_noops
