"""Published weights, against transformers in float32."""

import io

import jax
import numpy as np
import pytest
from PIL import Image

from octojax.codecs.text import TextCodec
from octojax.data.formats import open_dataset
from octojax.nn.generation import NOTHING, greedy
from octojax.nn.vlm import in_order, load_backbone

pytestmark = [pytest.mark.hub, pytest.mark.slow]


@pytest.fixture(autouse=True)
def torch():
    with (torch := pytest.importorskip("torch")).no_grad():
        yield torch


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def frame(bridge):
    dataset = open_dataset(bridge)
    camera = min(name for name, field in dataset.fields.items() if field.kind == "image")
    return Image.open(io.BytesIO(dataset.frames(camera, np.array([0]))[0])).convert("RGB")


def close(found, wanted):
    print(f"largest difference {np.abs(found - wanted.numpy()).max():.1e} in values up to {wanted.abs().max():.0f}")
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "model", "processor"),
    [
        ("google/siglip-base-patch16-224", "SiglipVisionModel", "SiglipImageProcessorPil"),
        ("facebook/dinov2-small", "Dinov2Model", "BitImageProcessorPil"),
    ],
)
def test_a_vision_tower(name, model, processor, frame, transformers):
    frames = np.array(frame.resize((224, 224)))[None]
    processor = getattr(transformers, processor).from_pretrained(name, do_resize=False)
    wanted = getattr(transformers, model).from_pretrained(name)(**processor(frames[0], return_tensors="pt"))
    patches, others = jax.jit(lambda tower, frames: tower(frames))(load_backbone(name), frames)
    close(np.hstack([others, patches.reshape(1, -1, patches.shape[-1])]), wanted.last_hidden_state)


def test_smollm(torch, transformers):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ids = np.array(TextCodec.pretrained(name).pieces(["To put the carrot on the plate, the robot must first"]))
    wanted = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)(torch.tensor(ids)).logits
    found = jax.jit(lambda model, ids: model.logits(model(in_order(model.embed(ids), True))))(load_backbone(name), ids)
    close(found, wanted)


def test_smolvlm_describes_a_bridge_frame_in_the_same_words(frame, torch, transformers):
    name, question, steps = "HuggingFaceTB/SmolVLM-256M-Instruct", "What is on the table?", 32
    frames, text = np.array(frame.resize((512, 512)))[None, None], TextCodec.pretrained(name)
    image = f"<fake_token_around_image><global-img>{'<image>' * 64}<fake_token_around_image>"
    ids = np.array(
        text.with_special_tokens().pieces([f"<|im_start|>User:{image}{question}<end_of_utterance>\nAssistant:"])
    )
    [stop] = text.with_special_tokens().pieces(["<end_of_utterance>"])

    processor = transformers.AutoProcessor.from_pretrained(name)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
    prompt, whole = processor.apply_chat_template(chat, add_generation_prompt=True), {"do_image_splitting": False}
    inputs = processor(text=prompt, images=[frames[0, 0]], do_resize=False, **whole, return_tensors="pt")
    np.testing.assert_array_equal(ids, inputs["input_ids"])
    theirs, seen = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32), []
    theirs.model.vision_model.register_forward_hook(lambda module, inputs, out: seen.append(out.last_hidden_state))
    wanted = theirs.generate(
        **inputs, max_new_tokens=steps, do_sample=False, output_logits=True, return_dict_in_generate=True
    )

    @jax.jit
    def run(model, ids, frames):
        prompt, decoder = model.read(ids, np.ones(ids.shape, bool), frames), model.decoder
        first = decoder.logits(decoder.begin(prompt, steps - 1)[0])
        return model.vision[0](frames[0])[0], first, greedy(decoder, prompt, steps, stop)

    patches, first, answer = jax.device_get(run(load_backbone(name), ids, frames))
    print(text.decode(answer := answer[answer != NOTHING].tolist()), len(answer))
    close(patches.reshape(seen[0].shape), seen[0])
    close(first, wanted.logits[0])
    assert len(answer) > 5
    assert answer == wanted.sequences[0, ids.shape[1] :].tolist()
