# An xArm. Velocities and the gripper's torque are normalized to 1, and no source says which sign opens it.
name: ucsd_pick_and_place_dataset_converted_externally_to_rlds
rate_hz: 3
instruction: language_instruction
success: episode/episode_metadata/success
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: unknown}
  finger_gap: {field: observation/state, columns: [6], kind: unknown}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: velocity}
  grip: {field: action, columns: [3], kind: unknown}
