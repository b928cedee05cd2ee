# DROID as openpi's client drives it: seven joint velocities from -1 to 1, then the gripper. That client sends no pose,
# and insists on chunks of 10, so train with data.horizon=10 and data.history=1.
name: droid_joints
extends: droid
state:
  joints: {field: observation/joint_position, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/gripper_position, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  joints:
    {field: action_dict/joint_velocity, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, mode: velocity, limits: [[-1, 1]]}
  gripper: {field: action_dict/gripper_position, columns: [0], kind: gripper, open: 0, closed: 1}
