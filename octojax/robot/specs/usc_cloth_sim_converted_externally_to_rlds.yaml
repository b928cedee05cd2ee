# A simulated picker that folds cloth. The schema calls the position a "goal", which may be a target or a delta.
name: usc_cloth_sim_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: unknown}
  gripper: {field: action, columns: [3], kind: gripper, open: 0, closed: 1, binary: true}
