"""The ClientApp. Every engine runs this one; a node is either simulated or a real site."""

import os
from pathlib import Path

from flwr.app import ConfigRecord, Context, Error, Message
from flwr.clientapp import ClientApp

from fedfair import __version__, wire
from fedfair.deploy.folders import SITE_VARIABLE, SiteFolder
from fedfair.errors import RunError

from .simulation import simulation
from .site import answer_at_site

app = ClientApp()


@app.query()
@app.train()
@app.evaluate()
def answer(message: Message, context: Context) -> Message:
    # The site's own environment decides this, so no request can make it act as a simulation.
    if folder := os.environ.get(SITE_VARIABLE):
        return answer_at_site(SiteFolder(Path(folder)), message)
    try:
        answers = _simulated_answers(wire.unpack_request(message.content), context)
    except RunError as error:
        return Message(Error(wire.PARTY_FAILED, str(error)), reply_to=message)
    return Message(wire.pack(answers), reply_to=message)


def _simulated_answers(request: wire.Request, context: Context) -> dict[str, wire.Answer]:
    if request.version != __version__:
        raise RunError(
            f"Node {context.node_id} has fedfair {__version__} and the server has "
            f"{request.version}. Install the same version on both."
        )
    if not isinstance(request.plan, str):
        raise RunError(f"Node {context.node_id} was not started with `fedfair deploy join`.")
    world = simulation(request.plan)
    memory = context.state.config_records.setdefault("fedfair", ConfigRecord())
    answers = {}
    for name in world.hosted(context.node_config, request.body):
        try:
            answers[name] = world.answer(name, request.body, memory)
        except RunError:
            raise
        except Exception as error:
            raise RunError(f"Party '{name}' failed: {type(error).__name__}: {error}") from error
    if isinstance(request.body, wire.Close):
        simulation.cache_clear()
    return answers
