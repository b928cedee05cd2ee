# Two xArms, described in the same words as their authors' single arm and read by the same conventions.
name: utokyo_xarm_bimanual_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  left_position: {field: observation/pose_l, columns: [0, 1, 2], kind: position, unit: m}
  left_rotation: {field: observation/pose_l, columns: [3, 4, 5], kind: rotation, form: euler_zyx, unit: rad}
  right_position: {field: observation/pose_r, columns: [0, 1, 2], kind: position, unit: m}
  right_rotation: {field: observation/pose_r, columns: [3, 4, 5], kind: rotation, form: euler_zyx, unit: rad}
action:
  left_position: {field: action, columns: [0, 1, 2], kind: position, mode: absolute, unit: m}
  left_rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: absolute, form: euler_zyx, unit: rad}
  left_grip: {field: action, columns: [6], kind: unknown}
  right_position: {field: action, columns: [7, 8, 9], kind: position, mode: absolute, unit: m}
  right_rotation: {field: action, columns: [10, 11, 12], kind: rotation, mode: absolute, form: euler_zyx, unit: rad}
  right_grip: {field: action, columns: [13], kind: unknown}
