"""fedfair's Flower ClientApp, which every engine runs, at simulated parties and at real sites."""

import os
from pathlib import Path

from flwr.app import ConfigRecord, Context, Error, Message
from flwr.clientapp import ClientApp

from fedfair import __version__
from fedfair.deploy.folders import SITE_VARIABLE, SiteFolder
from fedfair.errors import Refusal, RunError
from fedfair.protocol import messages

from .simulation import simulation
from .site.run import answer_at_site

app = ClientApp()


@app.query()
@app.train()
@app.evaluate()
def answer(message: Message, context: Context) -> Message:
    """Reply to one message from the server, as a real site or for a node's simulated parties."""
    # The site's own environment decides this, so no request can make it act as a simulation.
    if folder := os.environ.get(SITE_VARIABLE):
        return answer_at_site(SiteFolder(Path(folder)), message)
    try:
        answers = _simulated_answers(messages.unpack_request(message.content), context)
    except (Refusal, RunError) as error:
        code = messages.SITE_REFUSED if isinstance(error, Refusal) else messages.PARTY_FAILED
        return Message(Error(code, str(error)), reply_to=message)
    return Message(messages.pack(answers), reply_to=message)


def _simulated_answers(request: messages.Request, context: Context) -> dict[str, messages.Answer]:
    if request.version != __version__:
        raise RunError(
            f"Node {context.node_id} has fedfair {__version__} and the server has "
            f"{request.version}. Install the same version on both."
        )
    if not isinstance(request.plan, str):
        raise RunError(f"Node {context.node_id} was not started with `fedfair deploy join`.")
    world = simulation(request.plan)
    held = context.state.config_records.setdefault("fedfair", ConfigRecord())
    answers = world.answers(world.hosted(context.node_config), request, held)
    if isinstance(request.body, messages.Close):
        simulation.cache_clear()
    return answers
