# A Unitree A1 that walks. Its images are dummies, so it needs a model that reads the state.
name: utokyo_saytap_converted_externally_to_rlds
rate_hz: 50
instruction: language_instruction
state:
  leg_joints: {field: observation/state, columns: [6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17], kind: joints}
  body_motion: {field: observation/state, columns: [0, 1, 2, 3, 4, 5], kind: unknown}
  leg_speeds: {field: observation/state, columns: [18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29], kind: unknown}
  gravity: {field: observation/proj_grav_vec, columns: [0, 1, 2], kind: unknown}
  wanted_velocity: {field: observation/desired_vel, columns: [0, 1, 2], kind: unknown}
  wanted_contacts:
    field: observation/desired_pattern
    columns: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
    kind: unknown
action:
  leg_joints: {field: action, columns: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], kind: joints, mode: absolute}
