"""Settings that NumPy reads from the environment, once, when it is imported."""

import os
import re
import warnings
from collections.abc import MutableMapping
from contextlib import suppress

_PROCESSOR = "/sys/devices/system/cpu/modalias"
# AMD's family 19h with AVX-512F, on which NumPy sorts up to five times slower than with AVX2.
_ZEN_4 = r"ven0002fam0019.*,0130\b"
# A build may refuse to disable a feature, so we name those that stay. NumPy 2.4 knows only the
# last name and earlier ones only the others; each warns of the rest.
_UP_TO_AVX2 = "SSSE3 SSE41 POPCNT SSE42 AVX F16C FMA3 AVX2 X86_V3"


def tune_numpy(environment: MutableMapping[str, str] = os.environ, cpu: str = _PROCESSOR) -> None:
    # Our arrays are small: a pool of BLAS threads would only cost start-up time and memory.
    environment.setdefault("OPENBLAS_NUM_THREADS", "1")
    with suppress(OSError), open(cpu) as description:  # noqa: PTH123 - pathlib is slow to import
        is_chosen = "NPY_DISABLE_CPU_FEATURES" in environment  # NumPy refuses to have both
        if not is_chosen and re.search(_ZEN_4, description.read()):
            environment.setdefault("NPY_ENABLE_CPU_FEATURES", _UP_TO_AVX2)
            warnings.filterwarnings("ignore", "(?s).*CPU features", ImportWarning)
