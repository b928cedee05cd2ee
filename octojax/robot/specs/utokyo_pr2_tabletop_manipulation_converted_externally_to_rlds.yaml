# The PR2 at a table, recorded in the same form as at the fridge.
name: utokyo_pr2_tabletop_manipulation_converted_externally_to_rlds
extends: utokyo_pr2_opening_fridge_converted_externally_to_rlds
