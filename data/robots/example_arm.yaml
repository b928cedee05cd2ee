# A seven-joint arm that takes absolute tool poses. Copy this beside your shards as robot.yaml, or pass it with --robot.
name: example_arm
rate_hz: 15
instruction: language_instruction
cameras:
  primary: {field: observation/image, colour: bgr}
  wrist: {field: observation/wrist_image, optional: true}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5, 6], kind: joints, unit: deg}
  gripper: {field: observation/state, columns: [7], kind: gripper, open: 85, closed: 0}
action:
  position:
    field: action
    columns: [0, 1, 2]
    kind: position
    mode: absolute
    unit: mm
    frame: base
    limits: [[200, 700], [-400, 400], [10, 600]]
  rotation: {field: action, columns: [3, 4, 5, 6], kind: rotation, mode: absolute, form: quaternion_wxyz, frame: base}
  gripper: {field: action, columns: [7], kind: gripper, open: 85, closed: 0}
