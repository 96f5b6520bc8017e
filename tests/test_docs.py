"""The README and docs/ stay true: their `sh` and `python` blocks run, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

# Left alone, curl succeeds on a 4xx, and the shell overlooks a failure inside $(...). Variables outlive their block.
SHELL = """
set -aeo pipefail
curl() {{ command curl --silent --show-error --fail-with-body --noproxy '*' "$@" || {{ touch .refused; false; }}; }}
touch .variables; source .variables
{block}
export -p > .variables
test ! -e .refused
"""


def blocks(page):
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(code)) for _, language, code in found if language in ("sh", "python")]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def run(start_server, tmp_path, monkeypatch):
    """Runs a block against a fresh service, in a folder that holds examples/."""
    if not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    server, namespace = start_server(), {"__name__": "__main__"}
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("FITLINE_URL", server.url)
    monkeypatch.setenv("FITLINE_DATA_DIR", str(tmp_path / "data"))  # never the reader's own store

    def run_block(language, code):
        code = re.sub(r"(localhost|127\.0\.0\.1):8000", rf"\1:{server.port}", code)
        if language == "python":
            exec(code, namespace)
        else:
            subprocess.run(["bash", "-c", SHELL.format(block=code)], stdin=subprocess.DEVNULL, check=True, timeout=300)

    return run_block


@pytest.mark.parametrize("page", [page for page in PAGES if page == README or blocks(page)], ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, run):
    readme = blocks(README)
    fits = [index for index, (_, code) in enumerate(readme) if "/fit" in code]
    assert fits, "the README has no quick start"
    for block in readme if page == README else readme[: fits[0] + 1] + blocks(page):
        run(*block)


def test_a_refused_call_fails_its_example(run):
    run("sh", "route=healthz")
    run("sh", "curl localhost:8000/${route:?}")
    with pytest.raises(subprocess.CalledProcessError):
        run("sh", 'echo "$(curl localhost:8000/models/absent)"')


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
