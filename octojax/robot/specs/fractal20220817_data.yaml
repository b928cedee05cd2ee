# RT-1's Google Robot. The quaternion's order is the one under which a real episode's turns follow its commands.
# Commands for the base and for ending the episode are not learned.
name: fractal20220817_data
rate_hz: 3
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/base_pose_tool_reached, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation:
    field: observation/base_pose_tool_reached
    columns: [3, 4, 5, 6]
    kind: rotation
    form: quaternion_xyzw
    frame: base
  gripper: {field: observation/gripper_closed, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: delta, frame: base}
  rotation:
    field: action/rotation_delta
    columns: [0, 1, 2]
    kind: rotation
    mode: delta
    form: euler_xyz
    unit: rad
    frame: base
  gripper: {field: action/gripper_closedness_action, columns: [0], kind: gripper, mode: delta, open: -1, closed: 1}
