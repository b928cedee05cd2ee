# A Spot with an arm. The schema has no descriptions; its builder gives the hand's motion in the body frame and how far
# the gripper is open. It also skips frames, so the rate is unknown. The undescribed state is no input.
name: conq_hose_manipulation
instruction: language_instruction
cameras:
  primary: {field: observation/frontleft_fisheye_image}
  wrist: {field: observation/hand_color_image}
  secondary: {field: observation/frontright_fisheye_image}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_xyz, unit: rad, frame: base}
  gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0}
