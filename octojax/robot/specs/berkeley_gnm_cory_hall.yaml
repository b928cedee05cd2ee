# A model car in hallways, from the same builder as RECON.
name: berkeley_gnm_cory_hall
extends: berkeley_gnm_recon
rate_hz: 5
