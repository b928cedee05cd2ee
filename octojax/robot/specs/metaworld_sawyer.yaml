# Meta-World's Sawyer, as octojax.sim.adapters.metaworld presents it. A command of 1 moves the hand's target by 1 cm,
# and the gripper's command is an effort. The state has neither the objects nor the goal.
name: metaworld_sawyer
rate_hz: 80
instruction: language_instruction
cameras:
  primary: {field: observation/image}
  wrist: {field: observation/wrist_image}
  chase: {field: observation/chase_image}
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: world}
  gripper: {field: observation/state, columns: [3], kind: gripper, open: 1, closed: 0}
action:
  position:
    {field: action, columns: [0, 1, 2], kind: position, mode: delta, unit: m, scale: 0.01, frame: world, limits: [[-1, 1]]}
  gripper: {field: action, columns: [3], kind: gripper, open: -1, closed: 1}
