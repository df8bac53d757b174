"""fedfair's Flower ClientApp, which every engine runs, at simulated parties and at real sites."""

import logging
import os
from pathlib import Path

from flwr.app import ConfigRecord, Context, Error, Message
from flwr.clientapp import ClientApp

from fedfair import __version__
from fedfair.base.tracebacks import where_it_failed
from fedfair.deploy.folders import SITE_VARIABLE, SiteFolder
from fedfair.errors import Refusal, RunError
from fedfair.protocol import messages

from .simulation import simulation
from .site.run import answer_at_site

LOG = logging.getLogger("fedfair.clients")
ONE_BY_ONE = "The parties train one by one in this round. Training them together failed with %s: %s"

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
    answers, names = {}, world.hosted(context.node_config)
    if isinstance(request.body, messages.RoundRequest):
        try:
            world.train_together(names, request.body, held)
        except Exception as error:  # if it is due to one party, that raises it again below, by name
            LOG.warning(ONE_BY_ONE, type(error).__name__, error)
    for name in names:
        try:
            answers[name] = world.answer(name, request, held)
        except RunError:
            raise
        except Refusal as error:
            raise Refusal(f"Party '{name}' could not take part as a site: {error}.") from error
        except Exception as error:
            cause = f"{type(error).__name__}: {error}{where_it_failed(error)}"
            raise RunError(f"Party '{name}' failed: {cause}") from error
    if isinstance(request.body, messages.Close):
        simulation.cache_clear()
    return answers
