# A fast picker that takes absolute tool positions and a jaw width, both in millimetres, with a depth camera.
name: tabletop_picker
rate_hz: 15
instruction: language_instruction
cameras:
  primary: {field: observation/image}
depths:
  primary: {field: observation/depth, unit: mm}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: mm, frame: world}
  gripper: {field: observation/state, columns: [3], kind: gripper, open: 80, closed: 0}
action:
  position:
    field: action
    columns: [0, 1, 2]
    kind: position
    mode: absolute
    unit: mm
    frame: world
    limits: [[-200, 200], [-200, 200], [0, 60]]
  gripper: {field: action, columns: [3], kind: gripper, open: 80, closed: 0}
