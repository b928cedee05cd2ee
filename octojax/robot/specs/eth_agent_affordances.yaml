# A Franka that opens ovens. Its images are all black, so it needs a model that reads the state.
name: eth_agent_affordances
rate_hz: 66.6
instruction: language_instruction
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, frame: world}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: euler_zyx, unit: rad, frame: world}
  grip_and_door: {field: observation/state, columns: [6, 7], kind: unknown}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: velocity, frame: world}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: velocity, form: axis_angle, frame: world}
