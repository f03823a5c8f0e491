import os
import subprocess
import sys

import pytest

SCRIPT = "import numpy as np, sqmon; print(sqmon.snr(np.ones(800), np.full(800, 0.9), 8000))"


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_cache_files_that_a_power_cut_left_empty_are_made_again(tmp_path, suffix):
    def snr():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return float(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))

    assert snr() == pytest.approx(20)
    (file,) = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(b"")
    assert snr() == pytest.approx(20)
    assert file.stat().st_size
