"""Secure sums: each pair of sites shares a mask, which one adds and the other takes away."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec.structs import replace

from fedfair.base import codec
from fedfair.errors import Refusal
from fedfair.protocol.messages import (
    Answer,
    Body,
    Close,
    Hello,
    Inquiry,
    Reply,
    Request,
    RoundRequest,
    Scales,
    Survey,
    Task,
)
from fedfair.protocol.statistics import Packed, Statistic
from fedfair.protocol.words import added, from_words, mapped, negated, to_words

SUMMED = " sum"  # ends the name of a reply's section that holds summands
SITS_OUT = "sits out"  # the one section, and an empty one, of a site that a what-if is without


def digest(value: object) -> bytes:
    """The SHA-256 of anything that a message can hold."""
    return hashlib.sha256(codec.encode(value)).digest()


def occasion(request: Request, party: str) -> bytes:
    """A digest of the request, from which the masks are drawn.

    The masks then cancel only if every site was asked the same.
    """
    return digest((request.version, request.plan, request.nonce, _nameless(request.body, party)))


def masked(
    answer: Answer, party: str, secrets: Mapping[str, bytes], request: Request, parties: int
) -> Answer:
    """The answer with its summands masked, so that only their sum over all sites can be read.

    `secrets` are those that the party shares with each other site. A what-if's sums are of the
    sites that train it, so only they mask for each other there.
    """
    when, tasks = (
        occasion(request, party),
        request.body.tasks if isinstance(request.body, RoundRequest) else (),
    )
    absent = [task.job.without for task in tasks] or [()] * len(answer)
    streams = {
        peer: Cipher(
            algorithms.ChaCha20(
                HKDF(hashes.SHA256(), 32, when, b"fedfair mask").derive(secret), bytes(16)
            ),
            None,
        ).encryptor()
        for peer, secret in secrets.items()
    }

    def hidden(name: str, packed: Packed, without: Sequence[str]) -> Packed:
        try:
            words = to_words(summand := packed.open(), parties)
        except OverflowError as error:
            raise Refusal(f"its '{name}' holds a number that is too large for a sum") from error
        for peer, stream in (each for each in streams.items() if each[0] not in without):
            for at, each in enumerate(words):
                mask = np.frombuffer(stream.update(bytes(each.nbytes)), "<u8").reshape(each.shape)
                words[at] = added(each, mask if party < peer else negated(mask))
        return replace(Packed.of(mapped(summand, np.zeros_like)), words=words)

    return [
        {
            section: {name: hidden(name, each, without) for name, each in named.items()}
            if section.endswith(SUMMED)
            else named
            for section, named in reply.items()
        }
        for reply, without in zip(answer, absent, strict=True)
    ]


def totals(replies: Sequence[Reply]) -> Iterator[tuple[str, str, Statistic]]:
    """Add up every site's masked reply to one task, and yield each section, name and sum."""
    replies = [reply for reply in replies if SITS_OUT not in reply]
    for section, name in dict.fromkeys(_summands(replies)):
        found = [reply.get(section, {}).get(name) for reply in replies]
        parts = [each for each in found if each and each.words]
        if len(parts) < len(found) or len({(each.kind, each.encoded) for each in parts}) > 1:
            raise ValueError(f"the sites' parts of '{name}' do not match")
        by_width = zip(*(each.words or () for each in parts), strict=True)
        words = [reduce(added, each) for each in by_width]
        yield section.removesuffix(SUMMED), name, from_words(words, parts[0].open())


def _summands(replies: Sequence[Reply]) -> Iterator[tuple[str, str]]:
    for reply in replies:
        for section in (each for each in reply if each.endswith(SUMMED)):
            yield from ((section, name) for name in reply[section])


def _nameless(body: Body, party: str) -> Body:
    """A finding at the close is for the site's own page, and changes nothing that it sends."""
    if isinstance(body, Hello | Scales | Survey):
        return body
    if isinstance(body, Close):
        return replace(body, own={})
    if isinstance(body, Inquiry):
        return replace(body, own={"": body.own.get(party, b"")})
    return replace(body, tasks=[_nameless_task(task, party) for task in body.tasks])


def _nameless_task(task: Task, party: str) -> Task:
    """Only a site that the source test names is told so."""
    own = {"": task.objectives[party]} if party in task.objectives else {}
    return replace(task, objectives=own, final=task.final and replace(task.final, named=[]))
