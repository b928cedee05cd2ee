# A Franka, commanded as in SAILOR. Its pose matrix is left out, because RDT's statistics suggest that it is sometimes
# empty.
name: austin_sirius_dataset_converted_externally_to_rlds
extends: austin_sailor_dataset_converted_externally_to_rlds
state:
  joints: {field: observation/state_joint, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/state_gripper, columns: [0], kind: gripper, open: 0.077, closed: 0}
