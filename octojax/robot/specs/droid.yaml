# A Franka. Its `action` field is an absolute pose, whatever the schema says. The "velocity" used here is a delta, as a
# share of the controller's largest step. Its builder rewards only successful episodes.
name: droid
rate_hz: 15
instruction: [language_instruction, language_instruction_2, language_instruction_3]
success: reward
cameras:
  primary: {field: observation/exterior_image_1_left}
  wrist: {field: observation/wrist_image_left}
  secondary: {field: observation/exterior_image_2_left}
state:
  position: {field: observation/cartesian_position, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation:
    {field: observation/cartesian_position, columns: [3, 4, 5], kind: rotation, form: euler_xyz, unit: rad, frame: base}
  joints: {field: observation/joint_position, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/gripper_position, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  position:
    field: action_dict/cartesian_velocity
    columns: [0, 1, 2]
    kind: position
    mode: delta
    unit: m
    scale: 0.075
    frame: base
  rotation:
    field: action_dict/cartesian_velocity
    columns: [3, 4, 5]
    kind: rotation
    mode: delta
    form: euler_xyz
    unit: rad
    scale: 0.15
    frame: base
  gripper: {field: action_dict/gripper_position, columns: [0], kind: gripper, open: 0, closed: 1}
# openpi's client pads its frames to a square. It takes joint velocities, which data/robots/droid_joints.yaml learns.
client:
  inputs:
    observation/exterior_image_1_left: {size: [180, 320]}
    observation/exterior_image_2_left: {size: [180, 320]}
    observation/wrist_image_left: {size: [180, 320]}
