# A Franka. Its actions are differences of consecutive states, with unwrapped angles. The first seven repeat the same
# motion in joint space and are not learned.
name: nyu_franka_play_dataset_converted_externally_to_rlds
rate_hz: 3
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  secondary: {field: observation/image_additional_view}
depths:
  primary: {field: observation/depth, unit: unknown}
  secondary: {field: observation/depth_additional_view, unit: unknown}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  position: {field: observation/state, columns: [7, 8, 9], kind: position, unit: m, frame: base}
  rotation: {field: observation/state, columns: [10, 11, 12], kind: rotation, form: euler_xyz, unit: rad, frame: base}
action:
  position: {field: action, columns: [7, 8, 9], kind: position, mode: delta, unit: m, frame: base}
  rotation: {field: action, columns: [10, 11, 12], kind: rotation, mode: delta, form: euler_xyz, unit: rad, frame: base}
  gripper: {field: action, columns: [13], kind: gripper, open: 1, closed: -1, binary: true}
unused_action_columns: {action: [0, 1, 2, 3, 4, 5, 6, 14]}
relabel:
  - {op: wrap_angles, components: [rotation]}
