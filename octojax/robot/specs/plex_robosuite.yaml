# A simulated Franka under robosuite's pose controller, at a scale that is not recorded. The undescribed state is no
# input.
name: plex_robosuite
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, frame: world}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: axis_angle, frame: world}
  gripper: {field: action, columns: [6], kind: gripper, open: -1, closed: 1, binary: true}
