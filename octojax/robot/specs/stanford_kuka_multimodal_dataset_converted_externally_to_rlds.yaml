# A Kuka iiwa with a fixed peg. The schema does not say whether the position is a target or a delta. It calls the fourth
# column a gripper, but RDT reports values within 0.15 of zero there.
name: stanford_kuka_multimodal_dataset_converted_externally_to_rlds
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image}
depths:
  primary: {field: observation/depth_image, unit: unknown}
state:
  position: {field: observation/ee_position, columns: [0, 1, 2], kind: position, unit: m}
  rotation: {field: observation/ee_orientation, columns: [0, 1, 2, 3], kind: rotation, form: unknown}
  joints: {field: observation/joint_pos, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: unknown}
  fourth: {field: action, columns: [3], kind: unknown}
