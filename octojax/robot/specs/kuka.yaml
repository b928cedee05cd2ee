# QT-Opt's Kuka iiwa, stored with RT-1's fields and read by the same conventions. Most episodes are failed grasps. It
# turns only about z: the other two columns are 0 in the published statistics.
name: kuka
rate_hz: 10
instruction: observation/natural_language_instruction
success: episode/success
drop_failures: true
cameras:
  primary: {field: observation/image}
state:
  position:
    field: observation/clip_function_input/base_pose_tool_reached
    columns: [0, 1, 2]
    kind: position
    unit: m
    frame: base
  rotation:
    field: observation/clip_function_input/base_pose_tool_reached
    columns: [3, 4, 5, 6]
    kind: rotation
    form: quaternion_xyzw
  gripper: {field: observation/gripper_closed, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: delta, frame: base}
  rotation: {field: action/rotation_delta, columns: [2], kind: rotation, mode: delta, axes: z, unit: rad, frame: base}
  gripper: {field: action/gripper_closedness_action, columns: [0], kind: gripper, mode: delta, open: -1, closed: 1}
unused_action_columns: {action/rotation_delta: [0, 1]}
