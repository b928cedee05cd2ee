# A hand-held gripper that opens doors. Its one camera rides on the tool, and it has no state.
name: nyu_door_opening_surprising_effectiveness
rate_hz: 3
instruction: observation/natural_language_instruction
cameras:
  wrist: {field: observation/image}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: velocity}
  rotation: {field: action/rotation_delta, columns: [0, 1, 2], kind: rotation, mode: velocity, form: axis_angle}
  gripper: {field: action/gripper_closedness_action, columns: [0], kind: gripper, mode: delta, open: -1, closed: 1}
