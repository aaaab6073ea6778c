import pytest

from mmsynssl.utils import resources

GIB = 2**30


@pytest.fixture
def write_system_files(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, '_PROC_ROOT', tmp_path / 'proc')
    monkeypatch.setattr(resources, '_CGROUP_ROOT', tmp_path / 'cgroup')
    for name in 'LOCAL_WORLD_SIZE', 'SLURM_STEP_TASKS_PER_NODE':
        monkeypatch.delenv(name, raising=False)

    def write_files(files):
        meminfo = f'MemTotal: 99 kB\nMemAvailable:   {64 * 2**20} kB\n'
        for name, content in {'proc/meminfo': meminfo, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f'{content}\n')

    return write_files


@pytest.mark.parametrize(
    'membership, limits, expected_gib',
    [
        ('0::/', {'memory.max': 'max'}, 64),
        ('0::/', {'memory.max': 8 * GIB}, 8),
        ('0::/a/b', {'a/memory.max': 6 * GIB, 'a/b/memory.max': 'max'}, 6),
        ('4:memory:/docker/1', {'memory/memory.limit_in_bytes': 4 * GIB}, 4),
        ('4:memory:/a', {'memory/a/memory.limit_in_bytes': 2**63 - 4096}, 64),
    ],
)
def test_memory_respects_cgroup_limits(
    write_system_files, membership, limits, expected_gib
):
    files = {f'cgroup/{name}': limit for name, limit in limits.items()}
    write_system_files({'proc/self/cgroup': membership, **files})
    assert resources.get_rank_memory() == expected_gib * GIB


@pytest.mark.parametrize(
    'name, value',
    [('LOCAL_WORLD_SIZE', '8'), ('SLURM_STEP_TASKS_PER_NODE', '8(x2),4')],
)
def test_memory_is_divided_among_local_ranks(
    write_system_files, monkeypatch, name, value
):
    write_system_files({})
    monkeypatch.setenv(name, value)
    assert resources.get_rank_memory() == 8 * GIB


def test_cpu_count_respects_cgroup_quota(monkeypatch):
    monkeypatch.setattr(
        'joblib.externals.loky.backend.context._cpu_count_cgroup', lambda _: 1
    )
    monkeypatch.setenv('LOCAL_WORLD_SIZE', '2')
    assert resources.get_cpu_count() == 1
    assert resources.get_rank_cpu_count() == 0


def test_memory_is_divided_among_concurrent_jobs(
    write_system_files, monkeypatch
):
    write_system_files({})
    monkeypatch.setattr(resources, '_concurrent_job_count', 1)
    resources.set_concurrent_job_count(4)
    assert resources.get_rank_memory() == 16 * GIB
