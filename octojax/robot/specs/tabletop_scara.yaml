# A two-link arm on a lift that takes absolute joint targets. Its gripper closes at 1 and its camera gives BGR.
name: tabletop_scara
rate_hz: 5
instruction: language_instruction
cameras:
  primary: {field: observation/image, colour: bgr}
state:
  joints: {field: observation/state, columns: [0, 1], kind: joints, unit: deg}
  lift: {field: observation/state, columns: [2], kind: joints, unit: mm}
  gripper: {field: observation/state, columns: [3], kind: gripper, open: 0, closed: 1}
action:
  joints: {field: action, columns: [0, 1], kind: joints, mode: absolute, unit: deg, limits: [[-60, 130], [10, 165]]}
  lift: {field: action, columns: [2], kind: joints, mode: absolute, unit: mm, limits: [[0, 60]]}
  gripper: {field: action, columns: [3], kind: gripper, open: 0, closed: 1}
