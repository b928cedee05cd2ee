# A Google Robot. Each action field holds the next ten commands. A rotation is added to the current axis-angle vector.
name: bc_z
rate_hz: 10
instruction: observation/natural_language_instruction
success: observation/episode_success
cameras:
  primary: {field: observation/image}
state:
  position: {field: observation/present/xyz, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/present/axis_angle, columns: [0, 1, 2], kind: rotation, form: axis_angle, unit: rad}
  gripper: {field: observation/present/sensed_close, columns: [0], kind: gripper, open: 0, closed: 1}
action:
  position: {field: action/future/xyz_residual, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation:
    field: action/future/axis_angle_residual
    columns: [0, 1, 2]
    kind: rotation
    mode: delta
    form: axis_angle
    unit: rad
  gripper: {field: action/future/target_close, columns: [0], kind: gripper, open: 0, closed: 1, binary: true}
future_steps:
  action/future/xyz_residual: 10
  action/future/axis_angle_residual: 10
  action/future/target_close: 10
