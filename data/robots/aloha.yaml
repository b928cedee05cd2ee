# ALOHA's HDF5 episodes: six joints and a gripper for the left arm, then the same for the right. The files hold no
# instruction. In simulation the only camera is observation/images/top.
name: aloha
rate_hz: 50
cameras:
  primary: {field: observation/images/cam_high}
  wrist: {field: observation/images/cam_right_wrist}
  left_wrist: {field: observation/images/cam_left_wrist}
state:
  left_joints: {field: observation/qpos, columns: [0, 1, 2, 3, 4, 5], kind: joints, unit: rad}
  left_gripper: {field: observation/qpos, columns: [6], kind: gripper, open: 1, closed: 0}
  right_joints: {field: observation/qpos, columns: [7, 8, 9, 10, 11, 12], kind: joints, unit: rad}
  right_gripper: {field: observation/qpos, columns: [13], kind: gripper, open: 1, closed: 0}
# A policy keeps a gripper between its two ends. If your leader arms go past 0 to grip harder, lower `closed` to match.
action:
  left_joints: {field: action, columns: [0, 1, 2, 3, 4, 5], kind: joints, mode: absolute, unit: rad}
  left_gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0}
  right_joints: {field: action, columns: [7, 8, 9, 10, 11, 12], kind: joints, mode: absolute, unit: rad}
  right_gripper: {field: action, columns: [13], kind: gripper, open: 1, closed: 0}
# What openpi's ALOHA clients send. In simulation, observation/images/top needs `key: images/cam_high` as well.
client:
  inputs:
    observation/qpos: state
    observation/images/cam_high: {channels_first: true, size: [480, 640]}
    observation/images/cam_right_wrist: {channels_first: true, size: [480, 640]}
    observation/images/cam_left_wrist: {channels_first: true, size: [480, 640]}
