"""`holdall usage` and `holdall erase-tenant`."""

import typer

import holdall
from holdall.cli.output import print_json, print_table, readable_size
from holdall.cli.parameters import AsJson, Yes, confirm

app = typer.Typer()


@app.command()
def usage(as_json: AsJson = False) -> None:
    """Show what the token's tenant stores."""
    with holdall.Holdall() as client:
        facts = client.usage().model_dump(exclude={"next_page"})
    if as_json:
        print_json(facts)
    else:
        print_table(
            [], ([name, readable_size(n) if name.endswith("bytes") else n] for name, n in facts.items())
        )


@app.command()
def erase_tenant(yes: Yes = False) -> None:
    """Erase every session of the token's tenant."""
    with holdall.Holdall() as client:
        confirm(f"Erase all {client.usage().sessions} session(s) of this tenant?", yes=yes)
        client.delete_tenant()
