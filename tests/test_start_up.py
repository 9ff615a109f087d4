"""What TensorFlow brings along as it loads."""

import pytest

from tests.support import command

SCRIPT = """
import sys
from orchestrator.tf import tf

assert tf.function(lambda x: 2 * x)(tf.constant(1)) == 2
assert {"keras", "sklearn", "matplotlib"}.isdisjoint(sys.modules)

from tensorflow.keras import activations
assert activations.relu(-1.0) == 0 and tf.keras.optimizers.SGD
"""


@pytest.mark.slow
def test_keras_is_loaded_only_for_code_that_uses_it(tmp_path):
    done = command(tmp_path, "python", "-c", SCRIPT)
    assert done.returncode == 0, done.stderr
