# Two arms that take end-effector deltas in centimetres. Their grippers open at -1.
name: tabletop_duo
rate_hz: 8
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  left_position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: cm, frame: world}
  left_gripper: {field: observation/state, columns: [3], kind: gripper, open: -1, closed: 1}
  right_position: {field: observation/state, columns: [4, 5, 6], kind: position, unit: cm, frame: world}
  right_gripper: {field: observation/state, columns: [7], kind: gripper, open: -1, closed: 1}
action:
  left_position:
    {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: cm, frame: world, limits: [[-5, 5]]}
  left_gripper: {field: action, columns: [3], kind: gripper, open: -1, closed: 1}
  right_position:
    {field: action, columns: [4, 5, 6], kind: position, mode: delta, unit: cm, frame: world, limits: [[-5, 5]]}
  right_gripper: {field: action, columns: [7], kind: gripper, open: -1, closed: 1}
