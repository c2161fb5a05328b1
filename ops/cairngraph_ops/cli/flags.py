"""What the flags of `import`, `export` and `query` have in common."""

from typing import Annotated, Any

import typer


def flag(name: str, metavar: str | None, text: str, panel: str | None = None, **more: Any) -> Any:
    more.setdefault("envvar", f"CAIRNGRAPH_{name.upper().replace('-', '_')}")
    return typer.Option(f"--{name}", metavar=metavar, help=text, rich_help_panel=panel, **more)


def pairs(texts: list[str] | None, flag_name: str) -> dict[str, str]:
    """Read the uses of a flag that takes NAME=VALUE. A name may itself hold an equals sign."""
    found = {}
    for text in texts or []:
        name, equals, value = text.rpartition("=")
        if not equals or not value:
            raise typer.BadParameter(f"{text!r} is not NAME=VALUE", param_hint=flag_name)
        found[name] = value
    return found


def _moment(text: str) -> int:
    from cairngraph.errors import InvalidArgument
    from cairngraph_core.formats.temporals import parse_moment

    try:
        return parse_moment(text)
    except InvalidArgument as error:
        raise typer.BadParameter(error.message) from None


Tenant = Annotated[str | None, flag("tenant", "NAME", "Whose graph to use.")]
AsOf = Annotated[
    int | None,
    flag("as-of", "TIME", "Read the past: 2024-12-31T23:59:59Z, or a timestamp.", parser=_moment),
]
Raw = Annotated[
    bool, flag("raw", None, "In CSV, leave text that a spreadsheet would run as a formula.")
]
