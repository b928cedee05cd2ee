"""Runs where timm is installed. Usage: timm_side.py WEIGHTS FOLDER, where FOLDER has images.npy."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch

folder = Path(sys.argv[2])
model = timm.create_model("efficientnet_b3", checkpoint_path=sys.argv[1]).eval()
with torch.no_grad():
    features = model.forward_features(torch.from_numpy(np.load(folder / "images.npy")).permute(0, 3, 1, 2))
np.save(folder / "features.npy", features.permute(0, 2, 3, 1).numpy())
