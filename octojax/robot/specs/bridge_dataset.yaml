# BridgeData V2 as its authors publish it: a WidowX 250. The copy in Open X-Embodiment, `bridge`, has another schema.
name: bridge_dataset
rate_hz: 5
instruction: language_instruction
cameras:
  primary: {field: observation/image_0}
  # The has_image_* flags are not reliable, so an absent camera is known by its black frames.
  secondary: {field: observation/image_1, optional: true}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: euler_xyz, unit: rad, frame: base}
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 1, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_xyz, unit: rad, frame: base}
  gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0}
relabel:
  - {op: drop_first_step}
  - {op: binarize_gripper, components: [gripper]}
  - {op: actions_from_states, components: [position, rotation]}
