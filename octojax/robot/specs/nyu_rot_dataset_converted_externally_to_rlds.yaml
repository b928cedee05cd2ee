# An xArm. In the published statistics the rotation columns are 0 at all but one step, so they are not learned.
name: nyu_rot_dataset_converted_externally_to_rlds
rate_hz: 3
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position}
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 0, closed: 1}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta}
  gripper: {field: action, columns: [6], kind: gripper, open: 0, closed: 1, binary: true}
unused_action_columns: {action: [3, 4, 5]}
