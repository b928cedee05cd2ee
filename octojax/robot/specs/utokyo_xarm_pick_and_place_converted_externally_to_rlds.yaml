# An xArm. The published statistics show absolute poses, with the half turn of a downward gripper in the last angle, as
# yaw-first order implies. The gripper command is a hand controller's trigger, of unstated polarity.
name: utokyo_xarm_pick_and_place_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/hand_image}
  secondary: {field: observation/image2}
state:
  position: {field: observation/end_effector_pose, columns: [0, 1, 2], kind: position, unit: m}
  rotation: {field: observation/end_effector_pose, columns: [3, 4, 5], kind: rotation, form: euler_zyx, unit: rad}
  joints: {field: observation/joint_state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: absolute, unit: m}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: absolute, form: euler_zyx, unit: rad}
  grip: {field: action, columns: [6], kind: unknown}
