# A Franka. In the authors' code the gripper closes at 1, and the cameras capture BGR, which the builder stores as it
# comes. rlds_dataset_mod has no repair for this dataset, so every copy is flipped.
name: fmb
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image_side_1, colour: bgr}
  wrist: {field: observation/image_wrist_1, colour: bgr}
  secondary: {field: observation/image_side_2, colour: bgr}
  second_wrist: {field: observation/image_wrist_2, colour: bgr}
depths:
  primary: {field: observation/image_side_1_depth, unit: unknown}
  wrist: {field: observation/image_wrist_1_depth, unit: unknown}
  secondary: {field: observation/image_side_2_depth, unit: unknown}
  second_wrist: {field: observation/image_wrist_2_depth, unit: unknown}
state:
  position: {field: observation/eef_pose, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/eef_pose, columns: [3, 4, 5, 6], kind: rotation, form: quaternion_xyzw, frame: base}
  joints: {field: observation/joint_pos, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/state_gripper_pose, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_xyz}
  gripper: {field: action, columns: [6], kind: gripper, open: 0, closed: 1, binary: true}
