# A UR5. The state's columns follow the dataset's web page. Only the wrist camera was published as BGR.
name: berkeley_autolab_ur5
rate_hz: 5
instruction: observation/natural_language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/hand_image, colour: bgr, published: {size: [480, 640], encoding: ""}}
depths:
  primary: {field: observation/image_with_depth, unit: unknown}
state:
  joints: {field: observation/robot_state, columns: [0, 1, 2, 3, 4, 5], kind: joints, unit: rad}
  position: {field: observation/robot_state, columns: [6, 7, 8], kind: position, unit: m, frame: base}
  rotation:
    {field: observation/robot_state, columns: [9, 10, 11, 12], kind: rotation, form: quaternion_xyzw, frame: base}
  gripper: {field: observation/robot_state, columns: [13], kind: gripper, open: 0, closed: 1}
action:
  position: {field: action/world_vector, columns: [0, 1, 2], kind: position, mode: delta, unit: m}
  rotation: {field: action/rotation_delta, columns: [0, 1, 2], kind: rotation, mode: delta, form: euler_xyz, unit: rad}
  gripper: {field: action/gripper_closedness_action, columns: [0], kind: gripper, mode: delta, open: -1, closed: 1}
