# LIBERO's own HDF5 files: a Panda under robosuite's default pose controller, whose commands run from -1 to 1.
# One finger's travel stands for the gripper. The RLDS exports have built-in specs.
name: libero
rate_hz: 20
instruction: task
cameras:
  primary: {field: observation/agentview_rgb, upside_down: true}
  wrist: {field: observation/eye_in_hand_rgb, upside_down: true}
state:
  position: {field: observation/ee_pos, columns: [0, 1, 2], kind: position, unit: m, frame: world}
  rotation: {field: observation/ee_ori, columns: [0, 1, 2], kind: rotation, form: axis_angle, unit: rad, frame: world}
  gripper: {field: observation/gripper_states, columns: [0], kind: gripper, open: 0.04, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, scale: 0.05, frame: world}
  rotation:
    {field: action, columns: [3, 4, 5], kind: rotation, mode: delta, form: axis_angle, unit: rad, scale: 0.5, frame: world}
  gripper: {field: action, columns: [6], kind: gripper, open: -1, closed: 1, binary: true}
# What openpi's LIBERO client sends.
client:
  inputs:
    observation/agentview_rgb: {key: observation/image, rotated: true}
    observation/eye_in_hand_rgb: {key: observation/wrist_image, rotated: true}
    observation/ee_pos: {key: observation/state, columns: [0, 1, 2]}
    observation/ee_ori: {key: observation/state, columns: [3, 4, 5]}
    observation/gripper_states: {key: observation/state, columns: [6, 7]}
