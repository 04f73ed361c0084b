"""Runs the examples of the README and the manual, and follows their links."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    code = "\n".join(blocks(page, "python"))
    for extra in ("torch", "neuralop", "distributed"):
        if re.search(rf"(import|from) [\w.]*\b{extra}\b", code):
            pytest.importorskip(extra)
    monkeypatch.chdir(tmp_path)
    exec(compile(code, str(page), "exec"), {"__name__": "__main__"})


def test_the_readme_study_runs(tmp_path):
    (command,) = re.findall(r"\.venv/bin/(femop study .*)", (ROOT / "README.md").read_text("utf-8"))
    arguments = [sys.executable, "-m", *shlex.split(command)]
    assert "order 2" in subprocess.check_output(arguments, cwd=tmp_path, text=True)
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")


def test_the_reference_matches_the_docstrings():
    pytest.importorskip("torch")
    script = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/write_api.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
