# A Cobotta. No source settles whether its actions are targets or deltas, or the order of the angles.
name: tokyo_u_lsmo_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: unknown}
  joints: {field: observation/state, columns: [6, 7, 8, 9, 10, 11], kind: joints, unit: rad}
  grip: {field: observation/state, columns: [12], kind: unknown}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: unknown}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: unknown, form: unknown}
  grip: {field: action, columns: [6], kind: unknown}
