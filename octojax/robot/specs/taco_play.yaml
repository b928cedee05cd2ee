# A Franka. The authors' notes give the scales, angles in x, y, z order and a gripper that opens at 1, as Octo reads it
# too. The schema says the reverse of the last two.
name: taco_play
rate_hz: 15
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/rgb_static}
  wrist: {field: observation/rgb_gripper}
depths:
  primary: {field: observation/depth_static, unit: unknown}
  wrist: {field: observation/depth_gripper, unit: unknown}
state:
  position: {field: observation/robot_obs, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/robot_obs, columns: [3, 4, 5], kind: rotation, form: euler_xyz, unit: rad, frame: base}
  gripper: {field: observation/robot_obs, columns: [6], kind: gripper, open: 0.08, closed: 0}
  joints: {field: observation/robot_obs, columns: [7, 8, 9, 10, 11, 12, 13], kind: joints, unit: rad}
action:
  position:
    field: action/rel_actions_world
    columns: [0, 1, 2]
    kind: position
    mode: delta
    unit: m
    scale: 0.02
    frame: base
  rotation:
    field: action/rel_actions_world
    columns: [3, 4, 5]
    kind: rotation
    mode: delta
    form: euler_xyz
    unit: rad
    scale: 0.05
    frame: base
  gripper: {field: action/rel_actions_world, columns: [6], kind: gripper, open: 1, closed: -1, binary: true}
