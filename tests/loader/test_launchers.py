"""What a rank learns from its launcher: that there are others, and which cores are its own."""

import os
import sys

import pytest
from support.datasets import Numbers
from support.scripts import run_script

import recfeed as rf
from recfeed._core import system
from recfeed._core.ranks import on_this_machine, usable_cores

on_linux = pytest.mark.skipif(not system.IS_LINUX, reason="reads Linux's affinities and cgroups")


def set_variables(monkeypatch, text):
    for assignment in text.split():
        monkeypatch.setenv(*assignment.split("="))


def samples(**options):
    return sum(
        map(len, rf.Loader(list(range(8)), batch_size=2, shuffle=True, workers=0, **options))
    )


@pytest.mark.parametrize("shard", ["auto", True])
@pytest.mark.parametrize(
    "variables",
    [
        *("WORLD_SIZE=2", "OMPI_COMM_WORLD_SIZE=2", "HOROVOD_SIZE=2", "PMI_SIZE=2"),
        *("MV2_COMM_WORLD_SIZE=2", "SLURM_STEP_NUM_TASKS=2", "SLURM_NTASKS=2 SLURM_PROCID=1"),
    ],
)
def test_a_rank_that_has_not_joined_the_others_must_choose(monkeypatch, variables, shard):
    set_variables(monkeypatch, variables)
    loader = rf.Loader(Numbers(8), batch_size=2, shuffle=True, shard=shard, workers=0)
    with pytest.raises(rf.ConfigError, match=f"2 ranks.*{variables.split('=')[0]}.*shard=None"):
        iter(loader)
    assert (samples(shard=None), samples(shard=(1, 2))) == (8, 4)


@pytest.mark.parametrize(
    "variables", ["SLURM_NTASKS=8 SLURM_PROCID=0", "WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=4"]
)
def test_a_process_that_is_alone_needs_no_option(monkeypatch, variables):
    set_variables(monkeypatch, variables)
    assert samples() == 8


@pytest.mark.parametrize(("node", "tasks"), [(0, 4), (2, 4), (3, 1)])
def test_slurm_tells_the_ranks_on_each_node(monkeypatch, node, tasks):
    step = "SLURM_STEP_NUM_TASKS=13 SLURM_STEP_TASKS_PER_NODE=4(x3),1"
    set_variables(monkeypatch, f"{step} SLURM_NODEID={node}")
    assert on_this_machine() == tasks


@on_linux
@pytest.mark.parametrize(
    ("variables", "own", "parent", "others", "share"),
    [
        ("LOCAL_WORLD_SIZE=8", 96, 96, 96, 12),
        ("LOCAL_WORLD_SIZE=8", 12, 96, 96, 12),
        ("LOCAL_WORLD_SIZE=8", 16, 16, 16, 2),  # in a container
        ("LOCAL_WORLD_SIZE=8 SLURM_CPUS_ON_NODE=16", 16, 96, 96, 2),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=8", 12, 12, 96, 12),  # through a wrapper script
    ],
)
def test_ranks_on_one_machine_share_its_cores(monkeypatch, variables, own, parent, others, share):
    set_variables(monkeypatch, variables)
    counts = {0: own, os.getppid(): parent}
    monkeypatch.setattr(system, "core_quota", lambda: 1000)
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(counts.get(pid, others)))
    monkeypatch.setattr("recfeed._core.system.affinity._namesakes", lambda *_: 1)
    assert usable_cores() == share


@on_linux
def test_ranks_divide_the_cores_of_a_launcher_that_is_pinned_as_a_whole(tmp_path):
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        pytest.skip("this kernel does not list a process's children")
    rank = (
        "import os; from recfeed._core import ranks, system; system.core_quota = lambda: 1000; "
        "os.sched_getaffinity = lambda pid: range(12 if pid in (0, os.getppid()) else 96); "
        "os.environ['LOCAL_WORLD_SIZE'] = '2'; print(ranks.usable_cores())"
    )
    launcher = f"""
        from subprocess import PIPE, Popen, run
        with Popen([{sys.executable!r}, "-c", "input()"], stdin=PIPE) as other:
            run([{sys.executable!r}, "-c", {rank!r}], check=True)
            other.communicate(b"\\n")
    """
    assert run_script(tmp_path, launcher) == "6"


@on_linux
@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/b/cpu.max": "300000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "200000 100000"}, 2),
        ("0::/a", {"other/cpu.max": "100000 100000"}, float("inf")),
        (
            "3:cpuset:/x\n2:cpu,cpuacct:/a",
            {"cpu,cpuacct/a/cpu.cfs_quota_us": "40", "cpu,cpuacct/a/cpu.cfs_period_us": "10"},
            4,
        ),
        ("1:cpu:/docker/a", {"cpu/cpu.cfs_quota_us": "20", "cpu/cpu.cfs_period_us": "10"}, 2),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10"}, float("inf")),
    ],
)
def test_the_quota_is_the_least_of_the_own_cgroup_and_those_above(tmp_path, groups, files, quota):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**texts, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert system.core_quota(str(tmp_path)) == quota
