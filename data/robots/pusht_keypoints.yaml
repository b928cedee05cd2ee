# Push-T without the camera: the pusher, and nine points on the block. They carry its pose with no jump at a full turn.
name: pusht_keypoints
rate_hz: 10
state:
  position: {field: observation/state, columns: [0, 1], kind: position, axes: xy, frame: world}
  block:
    field: observation/keypoint
    columns: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17]
    kind: unknown
action:
  position:
    field: action
    columns: [0, 1]
    kind: position
    axes: xy
    mode: absolute
    frame: world
    limits: [[0, 512]]
    relative_to: position
