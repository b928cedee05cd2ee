# An xArm. The published statistics show absolute poses in that controller's own form: millimetres, then roll, pitch and
# yaw in degrees. The gripper's polarity is Octo's.
name: ucsd_kitchen_dataset_converted_externally_to_rlds
rate_hz: 2
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: absolute, unit: mm, frame: base}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: absolute, form: euler_xyz, unit: deg, frame: base}
  gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0, binary: true}
unused_action_columns: {action: [7]}
