# A Hello Stretch. In the published statistics it moves only along x and z, by at most 0.024 a step, so these are
# deltas. The gripper's polarity is Octo's.
name: cmu_stretch
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  state: {field: observation/state, columns: [0, 1, 2, 3], kind: unknown}
action:
  position: {field: action, columns: [0, 2], kind: position, mode: delta, axes: xz}
  gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0, binary: true}
unused_action_columns: {action: [1, 3, 4, 5, 7]}
