"""The command that serves a policy."""

import typer

app = typer.Typer()
