"""The command that compares two policies' trials."""

import typer

app = typer.Typer()
