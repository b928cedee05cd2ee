# LIBERO-Goal.
name: libero_goal_no_noops
extends: libero_spatial_no_noops
