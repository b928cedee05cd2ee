# A Franka, recorded in the same form as MVP.
name: berkeley_rpt_converted_externally_to_rlds
extends: berkeley_mvp_converted_externally_to_rlds
rate_hz: 30
