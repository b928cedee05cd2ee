"""Weights at their published sizes, in files that have a header and a hole."""

import json
import math

from octojax.nn.vlm import backbone_blueprint


def write_hollow(path, shapes):
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * math.prod(shape)]}
    with path.open("wb") as file:
        file.write(len(text := json.dumps(header).encode()).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)


def located(config):
    """Where each weight of a backbone lies. One that is absent, spare or of another shape is an error."""
    blueprint, found = backbone_blueprint(config), {}
    for start, tower in blueprint._towers.items():
        shapes = {name.removeprefix(start): x.shape for name, x in blueprint.shapes.items() if name.startswith(start)}
        found |= {start + name: tensor for name, tensor in tower.pretrained(shapes).items()}
    assert found.keys() == blueprint.shapes.keys()
    return found
