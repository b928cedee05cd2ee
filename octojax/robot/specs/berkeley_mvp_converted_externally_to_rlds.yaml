# An xArm that takes joint deltas. The gripper command has the polarity that the schema gives its state.
name: berkeley_mvp_converted_externally_to_rlds
rate_hz: 5
instruction: language_instruction
cameras:
  wrist: {field: observation/hand_image}
state:
  joints: {field: observation/joint_pos, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/gripper, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  joints: {field: action, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, mode: delta, unit: rad}
  gripper: {field: action, columns: [7], kind: gripper, open: 0, closed: 1, binary: true}
