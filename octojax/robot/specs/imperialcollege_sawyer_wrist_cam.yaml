# A Sawyer whose two images are the same wrist view. "ZYX" leaves the stored order of the angles open, and sources
# disagree on the gripper's polarity. The state is left out: its builder fills it from a fixed step.
name: imperialcollege_sawyer_wrist_cam
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, frame: tool}
  rotation: {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: unknown, frame: tool}
  grip: {field: action, columns: [6], kind: unknown}
unused_action_columns: {action: [7]}
