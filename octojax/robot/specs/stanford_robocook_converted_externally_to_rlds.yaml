# A Franka. The schema speaks of velocities, but its builder takes differences of consecutive states, that of the gap
# between the fingers included.
name: stanford_robocook_converted_externally_to_rlds
rate_hz: 5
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
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: euler_xyz, unit: rad, frame: base}
  fingers: {field: observation/state, columns: [6], kind: joints}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_xyz, unit: rad, frame: base}
  fingers: {field: action, columns: [6], kind: joints, mode: delta}
