"""Every config, and every example in the docs, runs."""

import re
import shlex
import shutil

import pytest

from coarsegrain.config.source import Settings
from coarsegrain.config.yaml import parse_yaml
from coarsegrain.core.registry import registry
from tests.command import command
from tests.graphs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    registry.cache_clear()


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_config(config, workspace):
    axes = Settings.read(config).values.get("sweep", {})
    shortened = [word for key, values in axes.items() for word in ("--set", f"sweep.{key}={values[:2]}")]
    outcome = command("run", f"configs/{config.name}", *shortened)
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_examples_and_links(page, workspace):
    """Python blocks share a namespace. A YAML block that opens with `# NAME.yaml` is saved by that name."""
    if page.name == "cluster.md":
        pytest.importorskip("coarsegrain_dask")
    if page.name == "learning.md":
        pytest.importorskip("scanpy")
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(block, f"<{page.name}>", "exec"), namespace)
        elif language == "yaml":
            Settings(parse_yaml(block, str(page))[0]).config(sized=False)
            if named := re.match(r"# (\S+\.yaml)\n", block):
                (workspace / named[1]).write_text(block, "utf-8")
        elif language == "console":
            for line in re.findall(r"^\$ coarsegrain (.*)", block, re.MULTILINE):
                outcome = command(*shlex.split(line.partition(" > ")[0], comments=True))
                assert outcome.status == 0, (line, outcome.err)
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+|[^)#\s]+/)[)#]", text):
        assert (page.parent / target).exists(), target


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == command("plugins", "--markdown").out
