# A Franka. Its commands are those of the Deoxys controller: axis-angle in the base frame, at a scale that is not
# recorded. It never turns: the rotation columns are 0 in the published statistics. The pose matrix in the state is left
# out, because RDT's statistics suggest that it is sometimes empty.
name: austin_buds_dataset_converted_externally_to_rlds
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/state, columns: [7], kind: gripper, open: 0.08, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, frame: base}
  gripper: {field: action, columns: [6], kind: gripper, open: -1, closed: 1, binary: true}
unused_action_columns: {action: [3, 4, 5]}
