"""The built wheel of gguf-glue, installed outside the source tree."""

import shutil
import subprocess
import sys
from pathlib import Path

PROJECT_ROOT = Path(__file__).parent.parent
GLUE_TASK_COUNT = 9
# Listing tasks reads the prompt files, and writing a report reads the page templates.
CHECK_CODE = """
import sys
import gguf_glue

print(gguf_glue.__file__, len(gguf_glue.list_tasks("glue")))
gguf_glue.write_report(sys.argv[1], output="../page.html")
"""


def test_wheel_contains_prompts_and_page_templates(tmp_path):
    site_directory = tmp_path / "site"
    pip_arguments = ["install", "--quiet", "--no-deps", "--target", site_directory, PROJECT_ROOT]
    subprocess.run([sys.executable, "-m", "pip", *pip_arguments], check=True)
    results_path = shutil.copy(PROJECT_ROOT / "tests/store/saved/format-2.sqlite", tmp_path)

    command = [sys.executable, "-c", CHECK_CODE, results_path]
    stdout = subprocess.check_output(command, cwd=site_directory, text=True)
    assert stdout.strip() == f"{site_directory / 'gguf_glue/__init__.py'} {GLUE_TASK_COUNT}"
    assert "demo_sentiment" in (tmp_path / "page.html").read_text(encoding="utf-8")
