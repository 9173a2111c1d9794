import os
import subprocess
import sys

import pytest

from spamd.cli.numpy_tuning import tune_numpy

ZEN_4 = "cpu:type:x86,ven0002fam0019mod0011:feature:,0000,0125,0130,0131\n"
OTHERS = {
    "zen 3": "cpu:type:x86,ven0002fam0019mod0001:feature:,0000,0125,0132\n",
    "zen 5": "cpu:type:x86,ven0002fam001Amod0002:feature:,0000,0125,0130,0131\n",
    "intel": "cpu:type:x86,ven0000fam0006mod008F:feature:,0000,0125,0130,0131\n",
    "arm": "cpu:type:aarch64:feature:,0000,0001\n",
    "hidden": None,
}


@pytest.fixture
def tuned(tmp_path):
    def tuned(description, **environment):
        if description:
            (tmp_path / "modalias").write_text(description)
        tune_numpy(environment, str(tmp_path / "modalias"))
        return environment

    return tuned


def test_zen_4_sorts_with_avx2(tuned):
    features = tuned(ZEN_4)["NPY_ENABLE_CPU_FEATURES"]

    assert "AVX2" in features
    assert "512" not in features


@pytest.mark.parametrize("description", OTHERS.values(), ids=OTHERS)
def test_other_processors_keep_all_their_features(tuned, description):
    assert tuned(description) == {"OPENBLAS_NUM_THREADS": "1"}


@pytest.mark.parametrize("name", ["NPY_ENABLE_CPU_FEATURES", "NPY_DISABLE_CPU_FEATURES"])
def test_the_operators_choice_stands(tuned, name):
    chosen = {name: "X86_V4", "OPENBLAS_NUM_THREADS": "4"}

    assert tuned(ZEN_4, **chosen) == chosen


def test_numpy_takes_the_tuning_for_this_processor_without_a_warning():
    program = "from spamd.cli.numpy_tuning import tune_numpy; tune_numpy(); import numpy"
    untuned = {name: value for name, value in os.environ.items() if not name.startswith("NPY_")}

    done = subprocess.run([sys.executable, "-Werror", "-c", program], env=untuned)

    assert done.returncode == 0
