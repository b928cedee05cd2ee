# A wheeled base in offices, from the same builder as RECON.
name: berkeley_gnm_sac_son
extends: berkeley_gnm_recon
rate_hz: 10
