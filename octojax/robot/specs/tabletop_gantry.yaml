# One tool that takes end-effector deltas, with a wrist camera.
name: tabletop_gantry
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: world}
  gripper: {field: observation/state, columns: [3], kind: gripper, open: 1, closed: 0}
action:
  position:
    {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: world, limits: [[-0.04, 0.04]]}
  gripper: {field: action, columns: [3], kind: gripper, open: 1, closed: 0}
