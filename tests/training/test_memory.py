import pytest

from digitlab import Config, DigitlabError
from digitlab.training import memory


@pytest.mark.parametrize(
    ("folder", "limit", "statistics"),
    [
        ("", "memory.max", "anon 100000000"),
        ("memory", "memory.limit_in_bytes", "total_rss 100000000"),
    ],
)
def test_a_containers_limit_and_each_workers_size_count(
    folder, limit, statistics, mnist, tmp_path, monkeypatch
):
    (group := tmp_path / folder).mkdir(exist_ok=True)
    (group / limit).write_text("1100000000\n")
    (group / "memory.stat").write_text(f"file 900000000\n{statistics}\n")
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    memory.check_memory(Config(), mnist, workers=2)
    with pytest.raises(DigitlabError, match=r"1\.0 GB is free: .* fewer than 8 workers"):
        memory.check_memory(Config(), mnist, workers=8)


def test_the_estimate_covers_what_a_wide_layer_takes(mnist, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 36e9)
    with pytest.raises(DigitlabError, match="GB of memory"):
        memory.check_memory(Config(hidden=600_000), mnist)
