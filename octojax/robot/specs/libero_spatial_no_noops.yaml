# A simulated Franka under robosuite's default pose controller, as OpenVLA exported it. That export turns the
# simulator's images by 180 degrees, so a policy expects them that way up. One finger's travel stands for the gripper.
name: libero_spatial_no_noops
rate_hz: 20
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: world}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: axis_angle, unit: rad, frame: world}
  gripper: {field: observation/state, columns: [6], kind: gripper, open: 0.04, closed: 0}
  joints: {field: observation/joint_state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: rad}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, scale: 0.05, frame: world}
  rotation:
    field: action
    columns: [3, 4, 5]
    kind: rotation
    mode: delta
    form: axis_angle
    unit: rad
    scale: 0.5
    frame: world
  gripper: {field: action, columns: [6], kind: gripper, open: -1, closed: 1, binary: true}
