# A Sawyer that comes to rest after each action, so it has no rate. The schema does not say whether yaw is a delta.
name: stanford_mask_vit_converted_externally_to_rlds
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  pose: {field: observation/end_effector_pose, columns: [0, 1, 2, 3, 4], kind: unknown}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta}
  yaw: {field: action, columns: [3], kind: rotation, mode: unknown, form: unknown}
  gripper: {field: action, columns: [4], kind: gripper, open: -1, closed: 1, binary: true}
