from octojax.training.folder import _source_identity
from tests.support import mixture, write_counter


def test_a_mapping_changes_nothing_about_the_data_and_reaches_the_checkpoint(tmp_path):
    data = [write_counter(tmp_path / "a"), write_counter(tmp_path / "b", lengths=(9, 7))]
    before = mixture(data)
    with next((tmp_path / "a").rglob("robot.yaml")).open("a") as spec:
        spec.write("client: {inputs: {observation/state: qpos}}\n")
    after = mixture(data)
    assert _source_identity(after, 0) == _source_identity(before, 0)
    assert after.embodiments[0].state == after.embodiments[1].state == before.embodiments[0].state
    stored = after.embodiments[0].model_dump(mode="json")
    assert after.embodiments[0].parse(stored, "test").spec.client.inputs["observation/state"].key == "qpos"
