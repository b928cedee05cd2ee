"""The command that serves a policy."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from octojax.cli.options import Bits, Planner

if TYPE_CHECKING:
    from octojax.robot.client import Client

app = typer.Typer()


def _mapping(spec: str) -> Client:
    """The `client` of a spec, or of a file that holds nothing else."""
    from octojax.robot.client import Client
    from octojax.robot.registry import load_robot, robot_file
    from octojax.schema import parse_yaml

    values = parse_yaml(*(file := robot_file(spec)))
    if isinstance(values, dict) and list(values) == ["client"]:
        return Client.parse(values["client"], file.place("client"))
    return load_robot(file).client


@app.command()
def serve(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help="A run folder, one step, or an export.")],
    robot: Annotated[str | None, typer.Option(metavar="NAME", help="Which of its robots, if it has several.")] = None,
    spec: Annotated[
        str | None, typer.Option(metavar="FILE", help="Take the client's key names from this robot spec.")
    ] = None,
    prompt: Annotated[str | None, typer.Option(help="The instruction for requests that have none.")] = None,
    planner: Planner = None,
    bits: Bits = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    key_file: Annotated[
        Path | None, typer.Option(help="Holds the key that clients must send. By default, OCTOJAX_API_KEY does.")
    ] = None,
    history: Annotated[
        bool, typer.Option(help="Without it, each request is read as an episode's start and gets a whole chunk.")
    ] = True,
    pause: Annotated[float, typer.Option(min=0, help="Seconds of silence after which a new episode starts.")] = 5.0,
    max_message_mb: Annotated[int, typer.Option(min=1, help="The largest request, in MiB.")] = 16,
    max_connections: Annotated[int, typer.Option(min=1, help="Clients at once.")] = 64,
) -> None:
    """Serve a policy over openpi's websocket protocol."""
    import asyncio

    import octojax
    from octojax.serve import access

    key, client = access.read_key(key_file), _mapping(spec) if spec else None
    with access.reserve(host, port, key) as bound:  # before the slow imports and the load
        from octojax.serve.server import Server
        from octojax.serve.service import Service

        policy = octojax.load(checkpoint, planner=planner, bits=bits)
        service = Service(policy, robot, client, prompt=prompt, keep_history=history, pause=pause)
        asyncio.run(Server(service, key, max_message_mb << 20, max_connections).until_stopped(bound))
