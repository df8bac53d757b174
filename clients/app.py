"""The ClientApp. Every engine runs this one, and every answer leaves through `disclose`."""

from flwr.app import ConfigRecord, Context, Error, Message
from flwr.clientapp import ClientApp

from fedfair import __version__, wire
from fedfair.errors import RunError

from .disclosure import disclose
from .simulation import simulation

app = ClientApp()


@app.query()
@app.train()
@app.evaluate()
def answer(message: Message, context: Context) -> Message:
    try:
        answers = _answers(wire.unpack_request(message.content), context)
    except RunError as error:
        return Message(Error(wire.PARTY_FAILED, str(error)), reply_to=message)
    return Message(wire.pack(answers), reply_to=message)


def _answers(request: wire.Request, context: Context) -> dict[str, wire.Answer]:
    if request.version != __version__:
        raise RunError(
            f"Node {context.node_id} has fedfair {__version__} and the server has "
            f"{request.version}. Install the same version on both."
        )
    world = simulation(request.plan)
    memory = context.state.config_records.setdefault("fedfair", ConfigRecord())
    answers = {}
    for name in world.hosted(context.node_config, request.body):
        try:
            reply = world.answer(name, request.body, memory)
        except RunError:
            raise
        except Exception as error:
            raise RunError(f"Party '{name}' failed: {type(error).__name__}: {error}") from error
        answers[name] = disclose(reply, world.experiment.groups.min_rows)
    if isinstance(request.body, wire.Close):
        simulation.cache_clear()
    return answers
