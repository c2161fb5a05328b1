"""What can be checked of the image, the Compose file and the workflow without running them."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
import typer

from cairngraph_ops.cli import app
from deploy.chart import REPOSITORY, run
from harness import require_raft

RECIPES = ["ops/Dockerfile", "ops/compose.yaml", "helm/cairngraph/templates/*.*"]


def variables_of(command):
    yield from (parameter.envvar for parameter in command.params)
    for each in getattr(command, "commands", {}).values():
        yield from variables_of(each)


def test_they_set_only_variables_that_are_read():
    """A misspelt one would be ignored without a word."""
    read = {"CAIRNGRAPH_ADMIN_KEY", "CAIRNGRAPH_TLS_CA", *variables_of(typer.main.get_command(app))}
    for recipe in RECIPES:
        text = "".join(path.read_text() for path in REPOSITORY.glob(recipe))
        named = set(re.findall(r"CAIRNGRAPH_\w+", text))
        assert named and not named - read


def test_the_image_is_built_only_if_all_its_compiled_dependencies_load():
    require_raft()
    recipe = (REPOSITORY / "ops/Dockerfile").read_text().replace("\\\n", "")
    (check,) = re.findall(r'^RUN python -c "(.*)"$', recipe, re.MULTILINE)
    program = f"{check}; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        files = metadata.files(re.match(r"[\w-]+", requirement)[0])
        compiled = {file.parts[0].partition(".")[0] for file in files if file.suffix == ".so"}
        assert not compiled or compiled & loaded, requirement


@pytest.mark.tools
def test_the_workflows_are_well_formed():
    run("actionlint", *REPOSITORY.glob(".github/workflows/*"))
