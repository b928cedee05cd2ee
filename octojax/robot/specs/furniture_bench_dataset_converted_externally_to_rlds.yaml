# A Franka. The schema speaks of velocities, but the benchmark's controller adds the position to the current one,
# applies the quaternion in the tool's frame, and reads only the gripper's sign.
name: furniture_bench_dataset_converted_externally_to_rlds
rate_hz: 10
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: base}
  rotation: {field: observation/state, columns: [3, 4, 5, 6], kind: rotation, form: quaternion_xyzw, frame: base}
  joints: {field: observation/state, columns: [13, 14, 15, 16, 17, 18, 19], kind: joints, unit: rad}
  gripper: {field: observation/state, columns: [34], kind: gripper, open: 0.08, closed: 0}
action:
  position: {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, frame: base}
  rotation: {field: action, columns: [3, 4, 5, 6], kind: rotation, mode: delta, form: quaternion_xyzw, frame: tool}
  gripper: {field: action, columns: [7], kind: gripper, open: -1, closed: 1, binary: true}
