"""How OpenVLA is addressed and what it is shown, which its recipes and its imported policies share."""

from typing import Any

from octojax.codecs.images import Augmentation

ASK = "What action should the robot take to {instruction}?"
OPENVLA_DIALOGUE: dict[str, Any] = {
    "template": "<s>{images}{state}{text}",
    "instruction": f"In: {ASK}\nOut: ",  # the last space is a token of its own
    "question": "In: {question}\nOut: ",
    "end": "</s>",
    "lowercase": True,
}
OPENVLA_CROP = Augmentation(crop_area=(0.9, 0.9), brightness=0.2, contrast=0.2, saturation=0.2, hue=0.05)
