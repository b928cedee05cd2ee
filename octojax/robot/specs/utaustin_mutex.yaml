# A Franka. Its commands are those of the Deoxys controller: axis-angle in the base frame, at a scale that is not
# recorded.
name: utaustin_mutex
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image, colour: bgr, published: {size: [128, 128], encoding: png}}
  wrist: {field: observation/wrist_image, colour: bgr, published: {size: [128, 128], encoding: png}}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/state, columns: [7], kind: gripper, open: 0.08, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, frame: base}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: axis_angle, frame: base}
  gripper: {field: action, columns: [6], kind: gripper, open: -1, closed: 1, binary: true}
