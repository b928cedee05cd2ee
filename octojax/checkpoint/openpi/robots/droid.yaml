# DROID as openpi's client drives it: seven joint velocities from -1 to 1, then the gripper.
name: droid
rate_hz: 15
cameras:
  primary: {field: observation/exterior_image_1_left}
  wrist: {field: observation/wrist_image_left}
state:
  joints: {field: observation/joint_position, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/gripper_position, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  joints: {field: action, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, mode: velocity, limits: [[-1, 1]]}
  gripper: {field: action, columns: [7], kind: gripper, open: 0, closed: 1}
