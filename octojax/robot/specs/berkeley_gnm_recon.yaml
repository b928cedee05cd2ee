# A Jackal that drives off-road. Its builder gives the next pose in the robot's own frame, subtracting headings without
# wrapping. The instruction only ever points to the goal, so goal images take its place. Odometry has an arbitrary
# origin and is no input.
name: berkeley_gnm_recon
rate_hz: 3
cameras:
  primary: {field: observation/image}
action:
  base_position: {field: action_angle, columns: [0, 1], kind: position, mode: delta, axes: xy, frame: base}
  base_rotation: {field: action_angle, columns: [2], kind: rotation, mode: delta, axes: z, unit: rad, frame: base}
relabel:
  - {op: wrap_angles, components: [base_rotation]}
