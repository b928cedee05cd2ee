# openpi's LIBERO data is made from this export, whose frames are the simulator's turned by 180 degrees.
name: libero
extends: libero_spatial_no_noops
state:
  position: {field: observation/state, columns: [0, 1, 2], kind: position, unit: m, frame: world}
  rotation: {field: observation/state, columns: [3, 4, 5], kind: rotation, form: axis_angle, unit: rad, frame: world}
  fingers: {field: observation/state, columns: [6, 7], kind: joints, unit: m}
