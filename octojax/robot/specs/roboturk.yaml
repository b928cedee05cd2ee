# A Sawyer, with no state. The schema has no descriptions; Octo and RDT both read a negative gripper command as open.
name: roboturk
rate_hz: 10
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/front_rgb}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: delta}
  rotation: {field: action/rotation_delta, columns: [0, 1, 2], kind: rotation, mode: delta, form: unknown}
  gripper: {field: action/gripper_closedness_action, columns: [0], kind: gripper, open: -1, closed: 1, binary: true}
