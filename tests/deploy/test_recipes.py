"""What can be checked of the image, the Compose file and the workflow without running them."""

import re

import pytest
import typer

from cairngraph_ops.cli import app
from deploy.chart import REPOSITORY, run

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


@pytest.mark.tools
def test_the_workflows_are_well_formed():
    run("actionlint", *REPOSITORY.glob(".github/workflows/*"))
