# A Fanuc Mate. No gripper command was recorded, so the gripper's next state stands in. The schema calls that column
# "open status", but Octo and RDT both read 1 as closed.
name: berkeley_fanuc_manipulation
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image, colour: bgr, published: {size: [224, 224], encoding: png}}
  wrist: {field: observation/wrist_image, colour: bgr, published: {size: [224, 224], encoding: png}}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5], kind: joints, unit: rad}
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 0, closed: 1}
  position: {field: observation/end_effector_state, columns: [0, 1, 2], kind: position, unit: m}
  rotation: {field: observation/end_effector_state, columns: [3, 4, 5, 6], kind: rotation, form: unknown}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_xyz, unit: rad}
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 0, closed: 1, binary: true, observed: true}
relabel:
  - {op: actions_from_next_step, components: [gripper]}
