"""Small backbones with random weights, saved by transformers and compared with it."""

import json
import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from octojax import OctojaxError
from octojax.nn import lora
from octojax.nn.backbone_config import LanguageConfig, VisionConfig, VlmConfig, backbone_config, openvla, paligemma
from octojax.nn.generation import NOTHING, greedy
from octojax.nn.stacking import Stacking
from octojax.nn.tokens import Tokens
from octojax.nn.towers import imagenet_colours, read_weights
from octojax.nn.vlm import backbone_blueprint, in_order, load_backbone, place
from tests.nn.hollow import located, write_hollow

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
VISION = SIZES | {"image_size": 16, "patch_size": 4}
TEXT = SIZES | {"intermediate_size": 24, "vocab_size": 40, "num_key_value_heads": 2, "head_dim": 6}
IMAGE = 39
close = partial(np.testing.assert_allclose, rtol=0, atol=5e-5)


def frames_of(*shape):
    return np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives a folder of bfloat16 files with an index, and a function that runs transformers' model on arrays."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    def save(name, **settings):
        torch.manual_seed(0)
        model = (kind := getattr(transformers, name))(kind.config_class(**settings)).eval().requires_grad_(False)
        for weight in model.parameters():  # so that no norm, gain or bias is without effect
            weight.copy_((weight + 0.3 * torch.randn_like(weight)).bfloat16())
        buffers = {key: x.clone() for key, x in model.named_buffers()}
        model.bfloat16().save_pretrained(folder := tmp_path_factory.mktemp(name), max_shard_size="4KB")
        model.float()
        for key, x in buffers.items():
            model.get_buffer(key).copy_(x)
        assert (folder / "model.safetensors.index.json").exists()

        def run(**inputs):
            if "pixel_values" in inputs:
                inputs["pixel_values"] = np.moveaxis(inputs["pixel_values"], -1, -3).astype("f")
            arrays = {key: torch.tensor(x) for key, x in inputs.items() if isinstance(x, np.ndarray)}
            return model(**inputs | arrays, output_hidden_states=True)

        return str(folder), run

    return save


@pytest.mark.parametrize(("name", "layer"), [("Dinov2Model", None), ("Dinov2WithRegistersModel", -2)])
def test_dinov2_with_fewer_rows_of_positions_and_more_columns(saved, name, layer):
    (folder, theirs), frames = saved(name, **VISION), frames_of(2, 12, 26)
    tower = load_backbone(backbone_config(folder).model_copy(update={"output_layer": layer}))
    patches, others = jax.jit(lambda tower: tower(frames))(tower)
    wanted = theirs(pixel_values=imagenet_colours(frames))
    assert (patches.shape, others.shape[1]) == ((2, 3, 6, 16), 5 if layer else 1)
    close(np.hstack([others, np.reshape(patches, (2, 18, 16))]), wanted.hidden_states[layer] if layer else wanted[0])
    with pytest.raises(OctojaxError, match="must be uint8"):
        tower(frames / 255)


def logits_of(folder, ids, valid, frames, prompt=None):
    def run(model):
        return model.decoder.logits(model.decoder(model.read(ids, valid, frames, prompt)))

    return np.asarray(jax.jit(run)(load_backbone(folder)))


def test_paligemma_with_a_prompt_and_an_answer(saved):
    vision = VISION | {"intermediate_size": 24, "image_size": 8, "vision_use_head": False}
    settings = {"text_config": TEXT | {"num_key_value_heads": 1}, "vision_config": vision, "projection_dim": 16}
    folder, theirs = saved("PaliGemmaForConditionalGeneration", **settings, image_token_index=IMAGE)
    ids, frames = np.array([[IMAGE] * 4 + [2, 7, 8, 9, 10, 11]]), frames_of(1, 1, 8, 8)
    wanted = theirs(input_ids=ids, pixel_values=frames[0] / 127.5 - 1, token_type_ids=(np.arange(10) >= 7)[None] * 1)
    close(logits_of(folder, ids, ids > 0, frames, prompt=7), wanted.logits)


def test_smolvlm_with_two_images_anywhere_in_padded_text(saved):
    settings = {"text_config": TEXT | {"pad_token_id": 0}, "vision_config": VISION | {"intermediate_size": 24}}
    folder, theirs = saved("Idefics3ForConditionalGeneration", **settings, image_token_id=IMAGE, pad_token_id=0)
    image, frames = [IMAGE] * 4, frames_of(3, 2, 16, 16)
    ids = np.array([[3, *image, 4, 5, *image, 6], [*image, 7, *image, 8, 0, 0], [*image, IMAGE, *range(1, 8)]])
    wanted = theirs(input_ids=ids[:2], attention_mask=ids[:2] > 0, pixel_values=frames[:2] / 127.5 - 1).logits
    found = logits_of(folder, ids, ids > 0, frames)
    close(found[:2][ids[:2] > 0], wanted[ids[:2] > 0])
    assert np.isnan(found[2]).all()  # it has an image and a quarter


@pytest.mark.parametrize("tied", [True, False])
def test_only_the_declared_rows_of_a_longer_table_are_left_out(saved, tied):
    whole = backbone_config(saved("GemmaForCausalLM", **TEXT, tie_word_embeddings=tied)[0])
    full, cut = load_backbone(whole), load_backbone(whole.model_copy(update={"vocab_size": 32, "unused_rows": 8}))
    np.testing.assert_array_equal(cut.words.embedding[...], full.words.embedding[:32])
    close(cut.logits(x := np.eye(16, dtype="f")), full.logits(x)[:, :32])
    assert load_backbone(whole.model_copy(update={"unused_rows": 8})).words.embedding.shape == (40, 16)
    with pytest.raises(OctojaxError, match="does not fit"):
        load_backbone(whole.model_copy(update={"vocab_size": 32, "unused_rows": 7}))


@pytest.mark.slow
def test_paligemmas_files_fit_at_full_size(tmp_path):
    """With the sizes in the Hub's config.json, and under the names that transformers saves."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from transformers.core_model_loading import revert_weight_conversion

    text = {"vocab_size": 257_216, "hidden_size": 2048, "intermediate_size": 16_384, "num_hidden_layers": 18}
    text |= {"model_type": "gemma", "num_attention_heads": 8, "num_key_value_heads": 1}
    vision = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16}
    config = transformers.PaliGemmaConfig(text_config=text, vision_config=vision | {"patch_size": 14})
    with torch.device("meta"):
        model = transformers.PaliGemmaForConditionalGeneration(config)
    saved = revert_weight_conversion(model, model.state_dict())
    write_hollow(tmp_path / "model.safetensors", {name: list(x.shape) for name, x in saved.items()})
    found = located(paligemma(str(tmp_path)))
    assert found["decoder/words/embedding"].name == "language_model.model.embed_tokens.weight"
    assert found["decoder/words/embedding"].shape == (257_152, 2048)


@pytest.mark.slow
def test_the_fused_pair_joins_penultimate_patches(saved, tmp_path):
    torch, frames, rng = pytest.importorskip("torch"), frames_of(2, 16, 16), np.random.default_rng(0)
    folders, (dino, siglip) = zip(
        saved("Dinov2WithRegistersModel", **VISION),
        saved("SiglipVisionModel", **VISION, intermediate_size=24),
        strict=True,
    )
    first, second = dino(pixel_values=imagenet_colours(frames)), siglip(pixel_values=frames / 127.5 - 1)
    x, stored = torch.cat([first.hidden_states[-2][:, 5:], second.hidden_states[-2]], -1), {}
    for number, width in enumerate([20, 16, 16], 1):
        kernel, bias = (0.2 * rng.standard_normal(shape, "f") for shape in ((width, x.shape[-1]), width))
        stored |= {f"projector.fc{number}.weight": kernel, f"projector.fc{number}.bias": bias}
        x = (torch.nn.functional.gelu(x) if number > 1 else x) @ torch.tensor(kernel).T + torch.tensor(bias)
    save_file(stored, tmp_path / "model.safetensors")
    vision = [backbone_config(folder).model_copy(update={"output_layer": -2}) for folder in folders]
    language = backbone_config(saved("GemmaForCausalLM", **TEXT)[0])
    config = VlmConfig(
        vision=vision, language=language, image_token=IMAGE, projector=(20, 16), pretrained=str(tmp_path)
    )
    close(jax.jit(lambda model: model.see(frames[:, None]))(load_backbone(config)), x)


@pytest.fixture(scope="module")
def llama(saved):
    folder, theirs = saved("LlamaForCausalLM", **TEXT, rope_parameters={"rope_type": "default", "rope_theta": 50.0})
    return folder, load_backbone(folder), theirs


@pytest.mark.parametrize("prefix", [0, 5])
def test_cached_decoding_equals_uncached_wherever_the_padding_is(llama, prefix):
    (_, model, theirs), answer = llama, np.array([[9, 10, 11]] * 4)
    ids = np.array([[3, 4, 5, 6, 7], [0, 0, 3, 4, 5], [3, 4, 5, 0, 0], [3, 0, 4, 0, 5]])

    @jax.jit
    def both(model):
        whole = np.hstack([ids, answer])
        x, cache = model.begin(in_order(model.embed(ids), ids > 0, prefix), 3)
        later = jax.lax.scan(lambda cache, token: model.extend(model.embed(token), cache)[::-1], cache, answer.T)[1]
        uncached = model(in_order(model.embed(whole), whole > 0, prefix))
        return model.logits(x), model.logits(later.swapaxes(0, 1)), model.logits(uncached)

    first, later, uncached = jax.device_get(both(model))
    close(first, uncached[range(4), [4, 4, 2, 4]])
    close(later, uncached[:, 5:])
    close(later[2:], later[[1, 1]])
    wanted = theirs(input_ids=np.hstack([ids, answer])[:1]).logits[0]
    assert np.allclose(uncached[0], wanted, atol=5e-5) == (prefix == 0)


def test_greedy_keeps_to_the_allowed_tokens_and_each_row_stops_by_itself(llama):
    (_, model, theirs), ids = llama, np.array([[3, 4, 5, 6], [21, 33, 0, 0]])
    allowed = np.arange(40) // 10 == np.arange(5)[:, None]  # which leaves nothing for the last step
    wanted = [row[row > 0].tolist() for row in ids]
    for row in wanted:
        for some in allowed[:4]:
            row.append(np.where(some, theirs(input_ids=np.array([row])).logits[0, -1], -np.inf).argmax())
    first, second = (row[-4:] for row in wanted)
    end = next(step for step in range(3) if first[step] != second[step])
    found = jax.jit(lambda model: greedy(model, in_order(model.embed(ids), ids > 0), 5, [first[end]], allowed))(model)
    assert found.tolist() == [first[: end + 1] + [NOTHING] * (4 - end), [*second, NOTHING]]
    with pytest.raises(OctojaxError, match=r"allowed must be bool \[40\]"):
        greedy(model, None, 5, allowed=np.arange(30, 40))


def test_a_branch_is_not_moved_by_another_under_scan_remat_and_lora(llama):
    blueprint = backbone_blueprint(backbone_config(llama[0]))
    weights, x = blueprint.towers(blueprint.shapes), np.random.default_rng(0).standard_normal((1, 7, 16), "f")
    ones = {lora.DOWN: np.ones((16, 1), "f"), lora.UP: np.ones((1, 12), "f"), lora.SCALE: np.float32(0.1)}
    weights |= {f"layers/{layer}/value{part}": array for layer in range(2) for part, array in ones.items()}

    @jax.jit
    def run(weights):
        shared, one, other = (Tokens.group(y, True, n, n) for n, y in enumerate(np.split(x, [3, 5], 1)))
        (model := blueprint.bind(weights)).stacking = Stacking(scan=True, remat="layers")
        plain = blueprint.bind(lora.merge(weights))
        return model(Tokens.join([shared, one, other]))[:, -2:], plain(Tokens.join([shared, other]))[:, -2:]

    close(*run(weights))


def test_a_slot_without_an_embedding_is_not_a_number():
    found = jax.jit(place)(np.zeros((1, 4, 1)), np.array([[True, False, True, True]]), np.array([[[1.0], [2.0]]]))
    np.testing.assert_array_equal(found[0, :, 0], [1, 0, 2, np.nan])


def count(shapes, *starts):
    return sum(x.size for name, x in shapes.items() if name.startswith(starts))


@pytest.mark.slow
def test_the_published_sizes():
    shapes = backbone_blueprint(paligemma()).shapes
    assert (count(shapes, "vision", "projector"), count(shapes, "decoder")) == (414_803_696, 2_508_531_712)

    shapes = backbone_blueprint(openvla()).shapes
    last_layers, final_norms = count(shapes, "vision/0/stack/layers/0/", "vision/1/stack/layers/0/"), 2 * (1024 + 1152)
    pooling = 3 * 1152 + count(shapes, "vision/1/stack/layers/0/attention/", "vision/1/stack/layers/0/mlp/")
    assert count(shapes, "") == 7_498_156_704
    assert count(shapes, "") + last_layers + final_norms + pooling == 7_541_237_184


ON_A_MESH = """
import sys, jax, numpy as np
from octojax.axes import MeshConfig
from octojax.nn.generation import greedy
from octojax.nn.stored import Stored
from octojax.nn.vlm import in_order, load_backbone
from octojax.sharding.mesh import make_mesh

whole, read, parts = load_backbone(sys.argv[1]), Stored.read, []
Stored.read = lambda self, *args, **more: parts.append((self, x := read(self, *args, **more))) or x
divided = load_backbone(sys.argv[1], mesh=(mesh := make_mesh(MeshConfig(fsdp=2, tensor=2))))
assert {x.size / np.prod(one.shape) for one, x in parts if "proj" in one.name} == {1 / 4}
assert divided.layers[0].down.kernel[...].sharding.spec == jax.P("tensor", "fsdp")
jax.tree.map(np.testing.assert_array_equal, jax.tree.leaves(whole), jax.tree.leaves(divided))

ids = np.array([[3, 4, 5], [6, 7, 0]])
run = jax.jit(lambda model: greedy(model, in_order(model.embed(ids), ids > 0), 6))
wanted = run(whole)
with jax.set_mesh(mesh):
    np.testing.assert_array_equal(run(divided), wanted)
"""


@pytest.mark.slow
@pytest.mark.parametrize("key_heads", [1, 2])
def test_each_device_reads_its_own_part_and_decodes_alike(saved, key_heads):
    folder, _ = saved("LlamaForCausalLM", **TEXT | {"num_key_value_heads": key_heads})
    subprocess.run([sys.executable, "-c", ON_A_MESH, folder], env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "GemmaForCausalLM"])
def test_one_row_is_decoded_in_float32_from_matrices_that_stay_bfloat16(saved, name):
    (folder, theirs), ids = saved(name, **TEXT), np.array([[3, 4, 5]])
    model = load_backbone(folder)
    assert all((x.dtype == jnp.bfloat16) == (x.ndim == 2) for x in jax.tree.leaves(model))

    @jax.jit
    def run(model):
        cache = model.begin(in_order(model.embed(ids[:, :2]), True), 1)[1]
        x, full = model.extend(model.embed(ids[:, 2]), cache)
        return model.logits(x), model.extend(x, full)[0]

    found, past_the_end = run(model)
    close(found, theirs(input_ids=ids).logits[:, 2])
    assert np.isnan(past_the_end).all()


@pytest.mark.parametrize("name", ["../other.safetensors", "{}/other.safetensors", r"..\other.safetensors", None])
def test_an_index_cannot_reach_outside_its_folder(tmp_path, name):
    save_file({"x": np.ones(2, "f")}, tmp_path / "other.safetensors")
    (folder := tmp_path / "model").mkdir()
    index = {"weight_map": {"x": name and name.format(tmp_path)}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(OctojaxError, match="no file in the model's folder"):
        read_weights(str(folder), {"x": "x"})


def test_missing_quantized_and_cut_files_are_refused(tmp_path):
    read = partial(read_weights, str(tmp_path), {"x": "x"})
    with pytest.raises(OctojaxError, match=r"has no model\.safetensors\.$"):
        read()
    (tmp_path / "model.safetensors.index.json").write_text('{"weight_map": {"x": "1.safetensors", "y": "2"}}')
    with pytest.raises(OctojaxError, match=r"has no 1\.safetensors"):
        read()
    save_file({"x": np.ones(2, "f")}, path := tmp_path / "1.safetensors")
    assert read()["x"].tolist() == [1, 1]
    save_file({"x": np.ones(2, np.int8)}, path)
    with pytest.raises(OctojaxError, match="not quantized"):
        read()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(OctojaxError, match="is damaged"):
        read()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "gpt2"}, "is a gpt2"),
        ({"model_type": "llama", "rope_scaling": {"rope_type": "llama3"}}, "rope_type"),
        ({"model_type": "llama", "rope_scaling": {"type": "linear"}}, "rope_type"),
        ({"model_type": "dinov2", "use_swiglu_ffn": True}, "use_swiglu_ffn"),
        ({"model_type": "paligemma", "text_config": {"model_type": "gemma2"}}, "gemma2"),
    ],
)
def test_what_would_be_computed_wrongly_is_refused(tmp_path, settings, message):
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(OctojaxError, match=message):
        backbone_config(str(tmp_path))


def test_sizes_that_make_no_model_are_refused():
    with pytest.raises(OctojaxError, match="none of the 12 layers"):
        VisionConfig.parse({"output_layer": 13}, "")
    with pytest.raises(OctojaxError, match="must divide"):
        LanguageConfig.parse({"num_key_value_heads": 5}, "")
    with pytest.raises(OctojaxError, match="Set `pretrained`"):
        load_backbone(LanguageConfig(**TEXT))
