# A Franka. Its builder records the next absolute pose, with the quaternion's scalar first.
name: iamlab_cmu_pickup_insert_converted_externally_to_rlds
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/state, columns: [7], kind: gripper, open: 1, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: absolute, unit: m, frame: base}
  rotation: {field: action, columns: [3, 4, 5, 6], kind: rotation, mode: absolute, form: quaternion_wxyz, frame: base}
  gripper: {field: action, columns: [7], kind: gripper, open: 1, closed: 0, binary: true}
