import runpy
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from npu_ops.testing import golden_data_cache


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))


def test_it_runs_once_for_each_value_of_its_arguments():
    calls = []

    @golden_data_cache
    def count(value, scale=1):
        calls.append(value)
        return torch.tensor(len(calls))

    long, changed = torch.zeros(5000), torch.zeros(5000).index_fill(0, torch.tensor(2500), 1e-30)
    values = [
        1,
        1.0,
        True,
        "1",
        [1],
        (1,),
        {"a": 1},
        long,
        changed,
        long.view(50, 100),
        long.int(),
        long.bfloat16(),
    ]
    values += [long.numpy(), changed.numpy(), np.float32(1), torch.tensor(1), long[:0], None]
    assert [count(value) for value in values] == list(range(1, len(values) + 1))
    assert (count(scale=1, value=1), count(torch.zeros(10000)[::2]), len(calls)) == (1, 8, len(values))
    with pytest.raises(ValueError, match="cannot tell one object"):
        count(object())


def test_another_source_or_a_damaged_file_runs_again(tmp_path):
    def answer(helper):
        (tmp_path / "reference.py").write_text(
            f"def helper(): return {helper}\ndef answer(): return helper()"
        )
        return golden_data_cache(runpy.run_path(tmp_path / "reference.py")["answer"])()

    assert (answer(1), answer(22)) == (1, 22)
    for path in tmp_path.glob("cache/*/*.pickle"):
        path.write_bytes(path.read_bytes()[:-2])
    assert answer(1) == 1


def test_callers_side_by_side_share_one_run():
    class Case:
        @golden_data_cache(__file__)
        def slow(self):
            time.sleep(0.1)
            return threading.get_ident()

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(Case.slow, [Case() for _ in range(4)]))) == 1
