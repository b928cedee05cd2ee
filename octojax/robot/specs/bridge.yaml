# BridgeData as Open X-Embodiment holds it: an earlier and smaller release than `bridge_dataset`, relabelled alike.
name: bridge
rate_hz: 5
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: euler_xyz, unit: rad, frame: base}
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 1, closed: 0}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation:
    field: action/rotation_delta
    columns: [0, 1, 2]
    kind: rotation
    mode: delta
    form: euler_xyz
    unit: rad
    frame: base
  gripper: {field: action/open_gripper, columns: [0], kind: gripper, open: 1, closed: 0, binary: true}
relabel:
  - {op: drop_first_step}
  - {op: actions_from_states, components: [position, rotation]}
