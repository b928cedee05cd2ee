# A hand-held gripper with a phone. Its builder subtracts world positions, but gives each turn in the tool's frame. The
# pose has an arbitrary origin and is no input. Sources disagree on the rate: 3.75 or 30 Hz.
name: dobbe
instruction: language_instruction
cameras:
  wrist: {field: observation/wrist_image}
state:
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 1, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: world}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_xyz, unit: rad, frame: tool}
  gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0}
