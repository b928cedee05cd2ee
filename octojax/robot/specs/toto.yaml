# A Franka. Despite the fields' names its actions are absolute poses: x and z are always above 0.09 in the published
# statistics. It holds a tool throughout, and `open_gripper` is never true.
name: toto
rate_hz: 30
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/image}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: absolute, unit: m}
  rotation: {field: action/rotation_delta, columns: [0, 1, 2], kind: rotation, mode: absolute, form: unknown}
