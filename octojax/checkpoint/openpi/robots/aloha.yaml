# Six joints and a gripper for the left arm, then the same for the right. The grippers are declared as joints, because
# commands go past closed to grip harder.
name: aloha
rate_hz: 50
cameras:
  primary: {field: observation/images/cam_high}
  left_wrist: {field: observation/images/cam_left_wrist, optional: true}
  wrist: {field: observation/images/cam_right_wrist, optional: true}
state:
  left_joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5], kind: joints, unit: rad}
  left_gripper: {field: observation/state, columns: [6], kind: joints}
  right_joints: {field: observation/state, columns: [7, 8, 9, 10, 11, 12], kind: joints, unit: rad}
  right_gripper: {field: observation/state, columns: [13], kind: joints}
action:
  left_joints: {field: action, columns: [0, 1, 2, 3, 4, 5], kind: joints, mode: absolute, unit: rad}
  left_gripper: {field: action, columns: [6], kind: joints, mode: absolute}
  right_joints: {field: action, columns: [7, 8, 9, 10, 11, 12], kind: joints, mode: absolute, unit: rad}
  right_gripper: {field: action, columns: [13], kind: joints, mode: absolute}
client:
  inputs:
    observation/images/cam_high: {channels_first: true}
    observation/images/cam_left_wrist: {channels_first: true}
    observation/images/cam_right_wrist: {channels_first: true}
