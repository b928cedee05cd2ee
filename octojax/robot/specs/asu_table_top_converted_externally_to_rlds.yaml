# A UR5. The schema describes ten action values and stores seven, so their meaning is unknown.
name: asu_table_top_converted_externally_to_rlds
rate_hz: 12.5
instruction: language_instruction
cameras:
  primary: {field: observation/image}
state:
  joints: {field: observation/state, columns: [0, 1, 2, 3, 4, 5], kind: joints}
  grip: {field: observation/state, columns: [6], kind: unknown}
action:
  action: {field: action, columns: [0, 1, 2, 3, 4, 5, 6], kind: unknown}
