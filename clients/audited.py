"""Wrap a user's own Flower ClientApp, so that it also answers an audit's queries."""

import copy
import json
import sys
from collections.abc import Callable
from logging import ERROR
from typing import Any

import numpy as np
import pandas as pd
from flwr.app import ArrayRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import log

from fedfair import __version__
from fedfair.base import codec
from fedfair.base.arrays import seeded, undrawn
from fedfair.base.flower_api import bagged
from fedfair.config.experiment import Experiment
from fedfair.errors import InputError, Refusal
from fedfair.protocol import apps, messages
from fedfair.protocol.apps import AppRequest

from .measured import Measured, checked_frame, greeting, vocabulary

Measure = Callable[[ArrayRecord, Context], pd.DataFrame]
BEFORE = "fedfair-before/"  # in the node's state: a record as it was before the first round


def audited(app: ClientApp, measure: Measure, *, floor: int = 10) -> ClientApp:
    """Wrap a ClientApp so that a server which uses `fedfair.flower.Audited` can audit it.

    Args:
        app: Your own ClientApp. Its own messages are handled as before.
        measure: A function `measure(arrays, context)` that scores the party's test rows with the
            model in `arrays`. It returns a DataFrame with the columns `label` and `score`, and one
            for each sensitive attribute.
        floor: At a real site, the fewest people that a count may describe and still be sent.

    Returns:
        A ClientApp to use in place of `app`.

    Raises:
        InputError: If `app` is not a ClientApp, or `measure` is not a function.
    """
    if not (isinstance(app, ClientApp) and callable(measure)):
        raise InputError("Write app = audited(app, measure), with a ClientApp and a function.")
    return AuditedApp(app, measure, floor)


class AuditedApp(ClientApp):
    """The ClientApp that `audited` returns. It passes all but the audit's queries to the app."""

    def __init__(self, app: ClientApp, measure: Measure, floor: int) -> None:
        vars(self)["_fedfair"] = app, measure, floor

    # With the app's own attributes, handlers can be registered on either, before or after.
    def __getattr__(self, name: str) -> Any:
        if "_fedfair" not in vars(self):  # while Ray copies it to an actor
            raise AttributeError(name)
        return getattr(self._fedfair[0], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._fedfair[0], name, value)

    def __call__(self, message: Message, context: Context) -> Message:
        app, measure, floor = self._fedfair
        if message.metadata.message_type != apps.QUERY:
            return app(message, context)
        node = context.node_config
        name = str(node.get("party", node.get("partition-id", context.node_id)))
        site = not _is_simulated()
        try:
            request = codec.decode(messages.packed(message.content), AppRequest)
            with undrawn():
                answer = _Query(app, measure, message, context).answer(name, request, site, floor)
        except Exception as error:
            log(ERROR, "fedfair could not measure party '%s'.", name, exc_info=site)
            cause = (
                str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            )
            hidden = site and not isinstance(error, Refusal)  # its text may quote a row
            said = "its own log has the cause" if hidden else cause
            return Message(Error(messages.PARTY_FAILED, said), reply_to=message)
        return Message(messages.pack({name: answer}), reply_to=message)


class _Query:
    def __init__(
        self, app: ClientApp, measure: Measure, message: Message, context: Context
    ) -> None:
        self._app, self._measure, self._message, self._context = app, measure, message, context
        self._records = message.content.array_records

    def answer(self, name: str, request: AppRequest, site: bool, floor: int) -> messages.Answer:
        if request.version != __version__:
            raise Refusal(f"it has fedfair {__version__}, and the server has {request.version}")
        asked, body = json.loads(request.experiment_json), request.body
        if site:
            asked["silos"], asked["groups"]["min_rows"] = (
                True,
                max(asked["groups"]["min_rows"], floor),
            )
        experiment = Experiment.model_validate(asked)
        if isinstance(body, apps.Greet):
            state = self._context.state
            state.update(
                {BEFORE + k: copy.deepcopy(v) for k, v in state.items() if not k.startswith(BEFORE)}
            )
            return greeting(site, experiment)
        frame = self._frame(self._records[apps.MODEL])
        if isinstance(body, apps.Describe):
            return vocabulary(frame, experiment)
        party = Measured(name, experiment, request.pooled)
        if isinstance(body, apps.Introduce):
            return party.introduce(frame)
        if isinstance(body, apps.Watch):
            others = (self._frame(self._records[str(at)]) for at in range(body.sources))
            return party.watch(frame, others, body.pooled_target)
        if isinstance(body, apps.Inquire):
            return party.inquire(frame)
        before = self._take_first_state()
        alone = body.standalone and self._alone(body.standalone, before)
        return party.conclude(frame, alone, body.named)

    def _frame(self, arrays: ArrayRecord, context: Context | None = None) -> pd.DataFrame:
        """Always from the same draws, so that a loader which shuffles gives the same order."""
        with seeded("measure"):
            return checked_frame(
                self._measure(copy.deepcopy(arrays), copy.deepcopy(context or self._context))
            )

    def _take_first_state(self) -> RecordDict:
        state = self._context.state
        keys = [key for key in state if key.startswith(BEFORE)]
        return RecordDict({key.removeprefix(BEFORE): state.pop(key) for key in keys})

    def _alone(self, plan: apps.Standalone, state: RecordDict) -> pd.DataFrame | None:
        """The app's own train handler on the party's own model, which never leaves."""
        own, context = self._records[apps.FIRST], copy.deepcopy(self._context)
        context.state, request = state, copy.deepcopy(self._message)
        request.metadata.message_type = plan.message_type
        try:
            with seeded("standalone"):
                for round_ in plan.rounds:
                    records: dict[str, Any] = {
                        key.partition("/")[2]: record
                        for key, record in self._message.content.items()
                        if key.startswith(f"{round_}/")
                    }
                    request.content = RecordDict(records | {plan.model_key: copy.deepcopy(own)})
                    request.metadata.group_id = str(round_)
                    replied = self._app(request, context).content.array_records
                    own = _joined(
                        own, replied.get(plan.model_key, next(iter(replied.values()))), plan
                    )
            return self._frame(own, context)
        except Exception:
            log(ERROR, "fedfair could not train this party's own model.", exc_info=True)
            return None


def _joined(own: ArrayRecord, reply: ArrayRecord, plan: apps.Standalone) -> ArrayRecord:
    if plan.joining == "replace":
        return reply
    trees = bagged(*(each["0"].numpy().tobytes() for each in (own, reply)))
    return ArrayRecord([np.frombuffer(trees, np.uint8)])


def _is_simulated() -> bool:
    """In one of Ray's actors, or in the server's own process. No request can make it so."""
    ray = sys.modules.get("ray")
    in_actor = ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id()
    return bool(in_actor) or apps.SERVING.is_set()
