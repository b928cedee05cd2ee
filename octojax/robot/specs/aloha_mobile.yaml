# Mobile ALOHA: two ViperX arms on a wheeled base. The schema has no descriptions, so the columns follow the authors'
# training code: left arm, right arm, then the base's forward and turning speed.
name: aloha_mobile
rate_hz: 50
instruction: language_instruction
cameras:
  primary: {field: observation/cam_high}
  wrist: {field: observation/cam_right_wrist}
  left_wrist: {field: observation/cam_left_wrist}
state:
  left_joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5], kind: joints, unit: rad}
  left_gripper: {field: observation/state, columns: [6], kind: gripper, open: 1, closed: 0}
  right_joints: {field: observation/state, columns: [7, 8, 9, 10, 11, 12], kind: joints, unit: rad}
  right_gripper: {field: observation/state, columns: [13], kind: gripper, open: 1, closed: 0}
action:
  left_joints: {field: action, columns: [0, 1, 2, 3, 4, 5], kind: joints, mode: absolute, unit: rad}
  left_gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0}
  right_joints: {field: action, columns: [7, 8, 9, 10, 11, 12], kind: joints, mode: absolute, unit: rad}
  right_gripper: {field: action, columns: [13], kind: gripper, open: 1, closed: 0}
  base_position: {field: action, columns: [14], kind: position, mode: velocity, axes: x, frame: base}
  base_rotation: {field: action, columns: [15], kind: rotation, mode: velocity, axes: z, frame: base}
# openpi's ALOHA client is not mapped: it gives each arm half of an action, and so would misread these 16 columns.
