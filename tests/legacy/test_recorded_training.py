import shlex
import subprocess
import sys

from conformance import harness


def test_training_gives_the_log_and_the_model_that_the_original_gave():
    trainer = shlex.join([sys.executable, "-m", "sampan", "train"])
    command = [sys.executable, harness.HERE / "check_files.py", "--trainer", trainer]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.stdout == "2 passed, 0 failed\n"
