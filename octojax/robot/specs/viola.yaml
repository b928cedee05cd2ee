# A Franka. Its commands are those of the Deoxys controller: axis-angle in the base frame, at a scale that is not
# recorded. Despite its name, the gripper command is absolute. The pose matrix is left out, because RDT's statistics
# suggest that it is sometimes empty.
name: viola
rate_hz: 20
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/agentview_rgb}
  wrist: {field: observation/eye_in_hand_rgb}
state:
  joints: {field: observation/joint_states, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
  gripper: {field: observation/gripper_states, columns: [0], kind: gripper, open: 0.08, closed: 0}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: delta, frame: base}
  rotation:
    {field: action/rotation_delta, columns: [0, 1, 2], kind: rotation, mode: delta, form: axis_angle, frame: base}
  gripper: {field: action/gripper_closedness_action, columns: [0], kind: gripper, open: -1, closed: 1, binary: true}
