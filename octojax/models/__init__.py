"""The model families. Each has a config, and a module that meets the contract in `base`."""
