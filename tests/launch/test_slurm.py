"""Jobs under a real Slurm, which cluster.sh runs on loopback."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from octojax.training.metrics import read_metrics
from tests.launch.helpers import AWKWARD, LAUNCH, executable, launch, words
from tests.support import STUDY, command

# Takes Python's place, and does on its nth start what the nth word of its plan says. "a,b" is for two tasks.
STAND_IN = r"""#!/bin/bash
cd "$(dirname "$0")"
printf '%s\0' "$@" >arguments
read -ra plan <plan
IFS=, read -ra parts <<<"${plan[SLURM_RESTART_COUNT]}"
part=${parts[SLURM_PROCID]:-$parts}
if [[ $part != work ]]; then exit "$part"; fi
trap 'trap "" TERM; sleep 6; echo saved; exit 143' TERM
echo working
while :; do sleep 0.5; done
"""


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)


class Cluster:
    def __init__(self, folder, pid):
        self.folder = folder
        self.inside = ["nsenter", f"--target={pid}", "--net", "--uts", "env", f"SLURM_CONF={folder}/slurm.conf"]

    def __call__(self, *line):
        return subprocess.check_output([*self.inside, *line], text=True, cwd=self.folder)

    def stand_in(self, plan, *options):
        folder = Path(tempfile.mkdtemp(dir=self.folder, prefix="it's 100%j $(x) "))
        (folder / "plan").write_text(plan + "\n")
        python = executable(folder / "python", STAND_IN)
        return Job(self, folder, "--python", python, "-c", 1, *options, "--", *AWKWARD)

    def preempt(self):
        self("sbatch", "--ntasks=40", "--output=/dev/null", "--wrap=true")


class Job:
    def __init__(self, cluster, folder, *arguments, **environment):
        line = "--logs", folder, "--ntasks-per-node", 2, *arguments
        result = launch("slurm", *line, inside=cluster.inside, cwd=folder, **environment)
        assert result.returncode == 0, result.stderr
        self.cluster, self.folder, self.id = cluster, folder, result.stdout.split()[-1]

    @property
    def log(self):
        return path.read_text() if (path := self.folder / f"{self.id}.log").exists() else ""

    def field(self, name):
        return re.search(rf"\b{name}=(.*?)\s", self.cluster("scontrol", "show", "job", self.id))[1]

    def wait_for(self, text, count=1):
        until(lambda: self.log.count(text) >= count or self.field("JobState") == "FAILED")
        assert text in self.log, self.log

    def end(self):
        """The job's last state, and how often it was requeued."""
        until(lambda: self.field("JobState") not in ("PENDING", "RUNNING", "STOPPED", "COMPLETING", "REQUEUED"))
        return self.field("JobState"), int(self.field("Restarts"))


@pytest.fixture(scope="module")
def cluster():
    if missing := [tool for tool in ("slurmctld", "slurmd", "munged", "ip", "nsenter") if not shutil.which(tool)]:
        pytest.skip(f"{missing[0]} is missing: install slurm-wlm and iproute2")
    if os.geteuid() or subprocess.call(["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "true"]):
        pytest.skip("a private Slurm needs root, and the right to make namespaces")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be shorter than pytest's are
        line = ["bash", Path(__file__).with_name("cluster.sh"), folder]
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as daemons:
            assert daemons.stdout.readline() == "ready\n", [log.read_text() for log in Path(folder).glob("*.log")]
            yield Cluster(Path(folder), daemons.pid)


@pytest.fixture(scope="module")
def jobs(cluster):
    """Submitted together, since each spends most of its time waiting for Slurm."""
    jobs = {
        "timed": cluster.stand_in("work 0", "--time", 60, "--grace", 1200),
        "crashing": cluster.stand_in("134 143 137,0 0", "--restarts", 1),
        "mistaken": cluster.stand_in("134,1 0", "--job-name", AWKWARD[3], "--comment", AWKWARD[9]),
        "cancelled": cluster.stand_in("work 0"),
    }
    jobs["timed"].wait_for("working", 2)
    cluster("scontrol", "update", f"JobId={jobs['timed'].id}", "TimeLimit=20")  # which brings its warning forward
    return jobs


def test_the_cluster_has_loopback_alone(cluster):
    assert [line.split()[0] for line in cluster("ip", "-brief", "link", "show", "up").splitlines()] == ["lo"]


def test_arguments_stay_text_and_a_mistake_on_one_host_is_not_requeued(jobs):
    job = jobs["mistaken"]
    assert job.end() == ("FAILED", 0)
    assert job.field("ExitCode") == "1:0"
    assert words(job.folder / "arguments") == ["-m", "octojax", *AWKWARD]
    assert job.cluster("squeue", "--states=all", "--noheader", "--format=%j", "--job", job.id) == AWKWARD[3] + "\n"
    assert not (job.folder / "expanded").exists()


def test_a_cancelled_job_saves_and_stays_cancelled(jobs):
    job = jobs["cancelled"]
    job.wait_for("working", 2)
    job.cluster("scancel", job.id)
    assert job.end() == ("CANCELLED", 0)
    assert job.log.count("saved") == 2, job.log


def test_preemption_with_no_grace_time_leaves_time_to_save(cluster):
    job = cluster.stand_in("work 0", "--partition", "abrupt", "-c", 16)
    job.wait_for("working", 2)
    cluster.preempt()
    assert job.end() == ("COMPLETED", 1)
    assert job.log.count("saved") == 2, job.log


def test_two_tasks_train_are_preempted_resume_and_finish(cluster, recordings, tmp_path):
    settings = {"steps": 200, "batch_size": 2, "log_every": 1, "save_every": 999, "data.validation_share": 0}
    settings |= {"model.width": 16, "model.depth": 1, "model.mlp_width": 16, "model.head.blocks": 0}
    settings |= {"data.cameras.primary.size": [16, 16], "data.cameras.wrist": "null"}
    line = ["train", "octo-tiny", "--data", recordings["scara"], "--out", out := tmp_path / "it's a $(run)"]
    line += [f"--set={key}={value}" for key, value in settings.items()]
    environment = {"XLA_FLAGS": "--xla_backend_optimization_level=0", "PYTHONPATH": str(LAUNCH.parent)}
    job = Job(cluster, tmp_path, "--partition", "spare", "-c", 16, "--", *line, **environment)
    job.wait_for("step 1:")
    # Paused, the run cannot finish before Slurm's scheduler has come round. Preemption starts with SIGCONT.
    cluster("scancel", "--signal=STOP", job.id)
    cluster.preempt()

    assert job.end() == ("COMPLETED", 1), job.log
    saved = re.search(r"Stopped by SIGTERM, and saved step (\d+)", job.log)[1]
    assert f"Resuming from step {saved}\n" in job.log
    assert job.log.count("of 2 host(s)") == 2, job.log
    assert [line["step"] for line in read_metrics(out)] == list(range(1, 201))


def test_crashes_are_bounded_and_stops_are_not_counted(jobs):
    assert jobs["crashing"].end() == ("FAILED", 2)
    assert "all 1 restarts are used" in jobs["crashing"].log


def test_a_job_saves_and_is_requeued_before_its_time_limit(jobs):
    assert jobs["timed"].end() == ("COMPLETED", 1)
    assert re.findall(r"start \d|saved", jobs["timed"].log) == ["start 1", "saved", "saved", "start 2"]


def test_a_dry_run_prints_a_line_that_a_shell_reads_back(tmp_path):
    options = "--dry-run", "--nodes", 4, "--gpus-per-node", "h100:8", "--time", "1-0"
    result = launch("slurm", *options, "--", *AWKWARD, cwd=tmp_path)
    line = shlex.split(result.stdout)
    assert shlex.split(line[-1])[3:] == [word.replace("\r\n", "\n") for word in AWKWARD]
    assert {"--nodes", "4", "--gpus-per-node=h100:8", "--cpus-per-task=32", "--time=1-0"} < set(line)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "after --"),
        (["--time", "3:30", "--", "train"], "leaves no time to work"),
        (["--time", "2h", "--", "train"], "--time takes"),
        (["--logs", "a\\b", "--", "train"], "has a backslash"),
        (["--gpus-per-node", "h100", "--", "train"], "TYPE:COUNT"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    result = launch("slurm", "--dry-run", *arguments)
    assert result.returncode
    assert message in result.stderr


@pytest.mark.slow
def test_a_study_runs_as_one_array(cluster, recordings, tmp_path):
    (study := tmp_path / "study.py").write_text(STUDY.format(data=[str(recordings[r]) for r in ("gantry", "scara")]))
    line = command("ablate", study, "--out", tmp_path / "out", "--slurm", "slurm_partition=main", "--json")
    printed = json.loads(cluster(*line))
    assert (printed["cost"]["runs_left"], printed["failed"]) == (2, [])
    assert len(re.findall(r"ArrayTaskId=\d .*JobName=octojax-ablate", cluster("scontrol", "show", "job"))) == 2
    assert json.loads(cluster(*line))["cost"]["runs_left"] == 0
