# SARA, a lightweight arm. The authors' notes call the actions deltas in the base frame, with the angles in z, x, y
# order. They do not explain the seventh column.
name: dlr_sara_pour_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: euler_zxy, unit: rad, frame: base}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_zxy, unit: rad, frame: base}
  grip: {field: action, columns: [6], kind: unknown}
