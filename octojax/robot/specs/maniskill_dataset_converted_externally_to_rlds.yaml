# A simulated Franka. The schema gives every scale. One finger's travel stands for the gripper.
name: maniskill_dataset_converted_externally_to_rlds
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
depths:
  primary: {field: observation/depth, unit: m, scale: 0.0009765625}
  wrist: {field: observation/wrist_depth, unit: m, scale: 0.0009765625}
state:
  position: {field: observation/tcp_pose, columns: [0, 1, 2], kind: position, unit: m, frame: world}
  rotation: {field: observation/tcp_pose, columns: [3, 4, 5, 6], kind: rotation, form: quaternion_wxyz, frame: world}
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/state, columns: [7], kind: gripper, open: 0.04, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, scale: 0.1}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: axis_angle, unit: rad, scale: 0.1}
  gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: -1}
