"""Image-text and plain-text files as sources."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from octojax import OctojaxError
from octojax.cli.main import app
from octojax.codecs import images
from octojax.data.formats import open_dataset
from octojax.data.loader import Loader
from octojax.data.mixture import Mixture
from octojax.recipes import resolve
from octojax.sim import captions
from octojax.sim.scene import Scene, Thing

GREY = images.wrap(np.full((5, 7, 3), 90, np.uint8))
ROWS = [
    {"image": "pictures/a.ppm", "question": "Which café?", "answer": "the grey one"},
    {"image": "pictures/a.ppm", "question": None, "answer": "all grey"},
    {"image": None, "question": None, "answer": "plain words, here"},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "set/pictures").mkdir(parents=True)
    (tmp_path / "set/pictures/a.ppm").write_bytes(GREY)
    (path := tmp_path / "set/words.jsonl").write_text(LINES, encoding="utf-8")
    return path


def mixed(*data, **settings):
    overrides = {"data.validation_share": 0} | {f"data.{key.replace('__', '.')}": x for key, x in settings.items()}
    return Mixture(resolve("gato-tiny", data, overrides).data)


def contents(path):
    dataset = open_dataset(path)
    return [
        [np.asarray(dataset.read(field, step)).tolist() for field in dataset.fields] for step in dataset.starts[:-1]
    ]


def test_rows_of_text_have_an_answer_and_no_action_and_robots_the_reverse(file, recordings):
    mixture = mixed(f"{file}=1", f"{recordings['gantry']}=1")
    batch, found = Loader(mixture, 6, seed=0)[0], {}
    assert (batch.answer.mask.any(1) == (batch.source == 0)).all()
    assert (batch.action_mask.any((1, 2, 3)) == (batch.source == 1)).all()
    for row in np.flatnonzero(batch.source == 0):
        answer = mixture.text.decode(batch.answer.tokens[row][batch.answer.mask[row]].tolist())
        question = mixture.text.decode(batch.task.tokens[row][batch.task.token_mask[row]].tolist())
        seen = batch.observation.images["primary"][row][batch.observation.image_masks["primary"][row]]
        found[answer] = question, np.unique(seen).tolist(), batch.answer.ends[row]
    assert found == {
        "the grey one": ("which cafe?", [90], True),
        "all grey": ("", [90], True),
        "plain words, here": ("", [], True),
    }


def test_a_long_answer_is_cut_at_its_end_and_plain_text_anywhere(file):
    file.write_text('{"question": "count", "answer": "a b c d"}\n{"text": "1 2 3 4"}\n')
    mixture = mixed(file, language__answer_tokens=2)
    answer = Loader(mixture, 64, seed=0)[0].answer
    found = {(mixture.text.decode(ids.tolist()), ends) for ids, ends in zip(answer.tokens, answer.ends, strict=True)}
    assert found == {("a b", False), ("1 2", False), ("2 3", False), ("3 4", True)}
    assert any("100.0% are cut" in line for line in mixture.describe())


@pytest.mark.parametrize(
    "saved",
    [
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        ("\n" + LINES.replace("\n", "\r\n\r\n")).encode(),
        LINES.replace("pictures/", "pictures\\\\").replace("null", "NaN").encode(),
        LINES.replace('"answer"', '"Caption "').replace('"image"', '"file_name"').encode(),
    ],
    ids=["marked", "utf-16", "blank lines", "pandas on windows", "other names"],
)
def test_as_people_save_it(file, saved):
    (other := file.with_name("other.JSONL")).write_bytes(saved)
    assert contents(other) == contents(file)


@pytest.mark.parametrize("image", ["pictures/a.ppm", GREY, {"bytes": GREY, "path": "gone.ppm"}])
def test_parquet(file, image):
    rows = [row | {"image": row["image"] and image} for row in ROWS]
    pq.write_table(pa.Table.from_pylist(rows), other := file.with_suffix(".parquet"))
    assert contents(other) == contents(file)


def test_a_folder_has_splits_and_an_image_is_held_out_with_all_of_its_texts(file):
    assert mixed(file, validation_share=0.5).sources[0].validation.episodes.tolist() in ([1, 1, 0], [0, 0, 1])
    file.with_name("a-val.jsonl").write_text('{"captions": ["one", 2.50], "id": 7}\n{"text": " "}')
    dataset = open_dataset(file.parent)
    assert dataset.splits == {"train": range(3), "validation": range(3, 5)}
    assert dataset.read("answer", 4) == "2.50"
    assert dataset.notes == [
        "columns that are not read: id",
        "a-val.jsonl is read as the validation split",
        "1 rows are left out, because their answer is empty",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"image": "../private.ppm", "answer": "a"}', "lies outside"),
        ('{"image": "link.ppm", "answer": "a"}', "lies outside"),
        ('{"image": "b.ppm", "answer": "a"}', "there is no image 'b.ppm'"),
        ('{"text": "a", "answer": "b"}', "either could be the answer"),
        ('{"answer": "a", "Answer": "b"}', "appears twice"),
        ('{"label": "a"}', "only: label"),
        ('{"answer": {"a": 1}}', "not text"),
        ('{"answer": "a', "not one whole JSON object"),
    ],
)
def test_a_bad_row_is_named_or_skipped(file, line, message):
    (private := file.parent.with_name("private.ppm")).write_bytes(GREY)
    file.with_name("link.ppm").symlink_to(private)
    file.write_text(LINES + line, encoding="utf-8")
    with pytest.raises(OctojaxError, match=f"words.jsonl, line 4: .*{message}"):
        open_dataset(file)
    assert (open_dataset(file, skip_corrupt=True).skipped, len(mixed(file, skip_corrupt=True).sources[0].train)) == (
        1,
        3,
    )


def test_the_commands_work_or_say_why_not(file, recordings, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)])

    assert json.loads(run("data", "inspect", file, "--json").stdout)["episodes"] == 3
    shares = json.loads(run("data", "mix", f"{file}=1", f"{recordings['gantry']}=3", "--json").stdout)["sources"]
    assert [(one["name"], one["share"]) for one in shares] == [("words", 0.25), ("tabletop_gantry", 0.75)]
    for refused in run("data", "check", file), run("data", "convert", file, tmp_path), run("robot", "init", file):
        assert "holds texts" in refused.output + str(refused.exception)
    with pytest.raises(OctojaxError, match="can't learn from"):
        Mixture(resolve("octo-tiny", [file, recordings["gantry"]]).data)
    with pytest.raises(OctojaxError, match="writes no text"):
        resolve("octo-tiny", overrides={"data.language.answer_tokens": 8})


def test_what_is_not_read_or_is_absent_spoils_no_row(tmp_path):
    (path := tmp_path / "texts.jsonl").write_text('{"captions": ["hi", null], "meta": {"ID": 1, "id": 2}}')
    assert contents(path) == [["hi"]]


def test_the_answers_to_one_question_are_held_out_together(tmp_path):
    rows = [json.dumps({"question": f"is it {n}?", "answer": ["yes", "yeah", "yep"]}) for n in range(20)]
    (path := tmp_path / "texts.jsonl").write_text("\n".join(rows))
    held_out = mixed(path, validation_share=0.2).sources[0].validation.episodes.reshape(20, 3)
    assert held_out.any()
    assert (held_out.all(1) == held_out.any(1)).all()


def test_images_in_the_hubs_cache_are_links_to_its_blobs(file, tmp_path):
    (snapshot := tmp_path / "datasets--owner--name/snapshots/0/pictures").mkdir(parents=True)
    (blobs := tmp_path / "datasets--owner--name/blobs").mkdir()
    for name in ("words.jsonl", "pictures/a.ppm"):
        (blob := blobs / name.replace("/", "")).write_bytes((file.parent / name).read_bytes())
        (snapshot.parent / name).symlink_to(blob)
    assert contents(snapshot.parent) == contents(file)


def test_a_robot_that_is_told_nothing_hears_nothing_beside_questions(file, recordings):
    batch = Loader(mixed(f"{file}=1", f"{recordings['gantry']}=1", instructions=False), 6, seed=0)[0]
    assert set(batch.source[batch.task.token_mask.any(1)]) == {0}


def test_captions_say_what_is_there(tmp_path):
    objects = [Thing("plum", 0.1, 0.1), Thing("apple", -0.1, 0), Thing("cube", 0, -0.1)]
    scene = Scene(objects, [Thing("mat", 0.04, 0.04), Thing("plate", -0.06, 0.06)], [])
    assert captions.caption(scene) == "apple, cube and plum with plate and mat"
    places = "apple middle left, cube bottom centre, plum top right, plate top left, mat middle centre"
    assert captions.whereabouts(scene) == places
    assert [len(open_dataset(path).episode_keys) for path in captions.write_captions(tmp_path, 3)] == [6, 9]
    with pytest.raises(OctojaxError, match="already holds"):
        captions.write_captions(tmp_path, 3)
