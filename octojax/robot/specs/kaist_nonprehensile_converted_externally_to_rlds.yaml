# A Franka that pushes, and so has no gripper command. It also sets its controller's gains at each step.
name: kaist_nonprehensile_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  joints: {field: observation/state, columns: [0, 2, 4, 6, 8, 10, 12], kind: joints, unit: rad}
  position: {field: observation/state, columns: [14, 15, 16], kind: position, unit: m}
  rotation: {field: observation/state, columns: [17, 18, 19, 20], kind: rotation, form: quaternion_xyzw}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: world}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: axis_angle, unit: rad, frame: world}
  stiffness: {field: action, columns: [6, 7, 8, 9, 10, 11, 12], kind: unknown}
  damping: {field: action, columns: [13, 14, 15, 16, 17, 18, 19], kind: unknown}
