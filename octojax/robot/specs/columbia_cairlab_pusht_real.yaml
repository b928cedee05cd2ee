# A UR5 that pushes in a plane. Height, rotation and gripper are 0 in the published statistics.
name: columbia_cairlab_pusht_real
rate_hz: 10
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
state:
  position: {field: observation/robot_state, columns: [0, 1], kind: position, axes: xy, unit: m}
action:
  position: {field: action/world_vector, columns: [0, 1], kind: position, mode: delta, axes: xy, unit: m}
unused_action_columns: {action/world_vector: [2]}
