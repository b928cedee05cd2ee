# A Franka. The schema suggests absolute poses, but its builder subtracts consecutive ones, with the angles yaw first
# and wrapped in one direction only.
name: cmu_franka_exploration_dataset_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/highres_image}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: euler_zyx, unit: rad}
  gripper: {field: action, columns: [6], kind: gripper, open: 1, closed: 0, binary: true}
unused_action_columns: {action: [7]}
relabel:
  - {op: wrap_angles, components: [rotation]}
