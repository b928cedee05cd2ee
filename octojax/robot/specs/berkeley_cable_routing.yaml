# A Franka that holds a cable throughout, so it has no gripper command. It turns only about z.
name: berkeley_cable_routing
rate_hz: 10
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist45_image}
  secondary: {field: observation/top_image}
  second_wrist: {field: observation/wrist225_image}
state:
  position: {field: observation/robot_state, columns: [0, 1, 2], kind: position, unit: m}
  rotation: {field: observation/robot_state, columns: [3, 4, 5, 6], kind: rotation, form: unknown}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: velocity}
  rotation: {field: action/rotation_delta, columns: [2], kind: rotation, mode: velocity, axes: z}
unused_action_columns: {action/rotation_delta: [0, 1]}
