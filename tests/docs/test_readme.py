"""The README's first program. `.ci/check-install` also runs it from an installed wheel."""

import subprocess
import sys

from tests.support.docs import blocks


def test_the_first_program_prints_what_the_page_shows(tmp_path):
    (program,) = blocks("README.md", "python")

    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )

    assert (done.returncode, done.stdout) == (0, blocks("README.md", "text")[0])
    assert done.stderr.startswith("HOLD for 'dep_3'. RETRY, SERVER_ERROR")
