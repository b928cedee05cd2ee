# SARA again. The wrench that follows the pose in its state is no input.
name: dlr_sara_grid_clamp_converted_externally_to_rlds
extends: dlr_sara_pour_converted_externally_to_rlds
