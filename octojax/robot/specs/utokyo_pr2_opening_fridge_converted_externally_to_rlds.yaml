# A PR2. The published statistics show absolute positions in millimetres. Neither the stored order of the angles nor the
# gripper's polarity is settled by any source.
name: utokyo_pr2_opening_fridge_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: mm}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: unknown}
  fingers: {field: observation/state, columns: [6], kind: joints, unit: mm}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: absolute, unit: mm}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: absolute, form: unknown}
  grip: {field: action, columns: [6], kind: unknown}
unused_action_columns: {action: [7]}
