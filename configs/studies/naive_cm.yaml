# The gantry's spec under another name, so that the dataset which it misreads is still normalized on its own.
extends: tabletop_gantry
name: naive_cm
