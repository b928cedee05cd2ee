# A Franka. Its commands are those of the Deoxys controller: axis-angle in the base frame, at a scale that is not
# recorded. It turns only about z: the other two columns are 0 in the published statistics.
name: austin_sailor_dataset_converted_externally_to_rlds
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  joints: {field: observation/state_joint, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/state_gripper, columns: [0], kind: gripper, open: 0.077, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, frame: base}
  rotation: {field: action, columns: [5], kind: rotation, mode: delta, axes: z, frame: base}
  gripper: {field: action, columns: [6], kind: gripper, open: -1, closed: 1, binary: true}
unused_action_columns: {action: [3, 4]}
