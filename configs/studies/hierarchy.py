"""pi0.5 without each of its ingredients, told to clear tables that it has never seen. See data/record_chores.py."""

from ml_collections import ConfigDict

from octojax.ablate.study import new

SHARES = {"tabletop_gantry": 0.6, "tabletop_scara": 0.12, "tabletop_picker": 0.12, "questions": 0.16}


def _without(name: str, *sources: str) -> dict:
    shares = {source: share * (source not in sources) for source, share in SHARES.items()}
    return {"kind": "set", "name": name, "overrides": {"data.shares": shares}}


def get_config() -> ConfigDict:
    study = new("pi05-tiny", ["gantry", "scara", "picker", "questions.parquet"])
    study.title, study.base_name, study.errors = "What pi0.5 needs", "the whole recipe", False
    study.base.data.data_dir, study.base.data.shares = "datasets/chores", SHARES
    study.arms = [
        {"kind": "set", "name": "no subtasks", "overrides": {"data.dialogue.plan_share": 0}},
        _without("no other robots", "tabletop_scara", "tabletop_picker"),
        _without("no image-text data", "questions"),
    ]
    study.rollouts = {"env": "tabletop/clear", "robot": "tabletop_gantry", "env_args": {"backgrounds": "unseen"}}
    return study
