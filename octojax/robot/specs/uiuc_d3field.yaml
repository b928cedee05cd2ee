# A Kinova Gen3. Each action is the displacement since the frame before, so the next step's is learned.
name: uiuc_d3field
rate_hz: 1
instruction: language_instruction
cameras:
  primary: {field: observation/image_1}
  secondary: {field: observation/image_2}
  third: {field: observation/image_3}
  fourth: {field: observation/image_4}
depths:
  primary: {field: observation/depth_1, unit: unknown}
  secondary: {field: observation/depth_2, unit: unknown}
  third: {field: observation/depth_3, unit: unknown}
  fourth: {field: observation/depth_4, unit: unknown}
state:
  position: {field: observation/state, columns: [3, 7, 11], kind: position, unit: m}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta}
relabel:
  - {op: actions_from_next_step, components: [position]}
