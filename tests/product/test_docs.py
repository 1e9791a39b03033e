"""The manual's Python examples run, page by page, on the demo's tables."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/predicting.md", "docs/plugins.md", "docs/layers.md"])
def test_python_examples_run(demo, page):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    Path("examples.py").write_text("\n".join(blocks))
    subprocess.run([sys.executable, "examples.py"], check=True)
