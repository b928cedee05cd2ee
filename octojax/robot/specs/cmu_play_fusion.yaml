# A Franka. No source gives the order of the quaternion or the polarity of the gripper command.
name: cmu_play_fusion
rate_hz: 5
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  fingers: {field: observation/state, columns: [7], kind: joints, unit: m}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta}
  rotation: {field: action, columns: [3, 4, 5, 6], kind: rotation, mode: delta, form: unknown}
  grip: {field: action, columns: [7], kind: unknown}
unused_action_columns: {action: [8]}
