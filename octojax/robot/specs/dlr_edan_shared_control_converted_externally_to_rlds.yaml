# EDAN, an arm on a wheelchair. The authors' notes call the actions deltas in the base frame, with the angles in z, x, y
# order. Its builder copies the gripper's state into the action, so the next step's is learned. The polarity is Octo's.
name: dlr_edan_shared_control_converted_externally_to_rlds
rate_hz: 5
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: euler_zxy, unit: rad, frame: base}
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 0, closed: 1}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_zxy, unit: rad, frame: base}
  gripper: {field: action, columns: [6], kind: gripper, open: 0, closed: 1}
relabel:
  - {op: actions_from_next_step, components: [gripper]}
