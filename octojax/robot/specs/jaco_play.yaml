# A Jaco 2 that never turns. The last two joints are its fingers.
name: jaco_play
rate_hz: 10
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/image_wrist}
state:
  position: {field: observation/end_effector_cartesian_pos, columns: [0, 1, 2], kind: position, unit: m}
  rotation: {field: observation/end_effector_cartesian_pos, columns: [3, 4, 5, 6], kind: rotation, form: unknown}
  joints: {field: observation/joint_pos, columns: [0, 1, 2, 3, 4, 5], kind: joints, unit: rad}
  finger_angles: {field: observation/joint_pos, columns: [6, 7], kind: joints}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: delta}
  gripper: {field: action/gripper_closedness_action, columns: [0], kind: gripper, mode: delta, open: -1, closed: 1}
