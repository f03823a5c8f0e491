"""Speed of sqmon beside the packages that it replaces. Needs the `peers` extra."""

import os

# A ratio compares one core with one core. BLAS reads these when NumPy is first imported.
for _variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_variable] = "1"
