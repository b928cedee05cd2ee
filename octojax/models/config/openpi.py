"""How openpi addresses PaliGemma, which the pi0 recipes and imported policies share."""

PI0_DIALOGUE = {"template": "{images}<bos>{text}\n", "spaces": "_\n"}
STATE_DIALOGUE = PI0_DIALOGUE | {
    "template": "{images}<bos>{text} State:{state_text};\nAction: ",
    "instruction": "Task: {instruction},",
}
