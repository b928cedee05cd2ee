# A Franka. The schema says Euler angles, but not their order.
name: stanford_hydra_dataset_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image, colour: bgr, published: {size: [240, 320], encoding: png}}
  wrist: {field: observation/wrist_image, colour: bgr, published: {size: [240, 320], encoding: png}}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m}
  rotation: {field: observation/state, columns: [3, 4, 5, 6], kind: rotation, form: unknown}
  joints: {field: observation/state, columns: [10, 11, 12, 13, 14, 15, 16], kind: joints, unit: rad}
  gripper: {field: observation/state, columns: [24], kind: gripper, open: 0.08, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: unknown}
  gripper: {field: action, columns: [6], kind: gripper, open: 0, closed: 1}
