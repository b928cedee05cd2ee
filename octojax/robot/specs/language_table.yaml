# An xArm that pushes blocks in a plane with a rod.
name: language_table
rate_hz: 10
instruction: observation/instruction
cameras:
  primary: {field: observation/rgb}
state:
  position: {field: observation/effector_translation, columns: [0, 1], kind: position, axes: xy, unit: m}
action:
  position: {field: action, columns: [0, 1], kind: position, mode: delta, axes: xy}
