# LIBERO-Object.
name: libero_object_no_noops
extends: libero_spatial_no_noops
