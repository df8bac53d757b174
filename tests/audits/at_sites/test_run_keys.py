"""Masks come from keys that are made for a run, so a permanent key opens no recorded one."""

from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from flwr.app import Error, Message
from msgspec.structs import replace
from sites import Sites
from support import table_bytes, wait_until

import fedfair
from fedfair.base import codec, flower_api
from fedfair.deploy import credentials
from fedfair.protocol import messages as wire
from fedfair.protocol.sums import masked
from fedfair.protocol.words import added, from_words, negated
from fedfair_clients.site import keys
from fedfair_strategies.server import sites as server

SETTINGS = {"strategies": "fedavg"}


def unmasked_rows(sites, secrets):
    """The rows of site-00, from its recorded introduction and its secret with each peer."""
    name, request, data = next(x for x in sites.received if isinstance(x[1].body, wire.Hello))
    summands = codec.decode(data, dict[str, wire.Answer])[name][0]["hello sum"]
    sent = summands["introduction"]
    zeros = [{"hello sum": {key: replace(each, words=None) for key, each in summands.items()}}]
    (masks,) = masked(zeros, name, secrets, request, 3)
    masks = masks["hello sum"]["introduction"].words
    words = [added(each, negated(mask)) for each, mask in zip(sent.words, masks, strict=True)]
    return from_words(words, sent.open()).rows


def test_a_permanent_key_the_messages_and_the_sites_folder_give_no_masks(monkeypatch):
    made, renew = [], keys.renew_key

    def spy(site, name, study, brief):
        signed = renew(site, name, study, brief)
        made.append(keys.held_key(site, brief.run))
        return signed

    monkeypatch.setattr("fedfair_clients.site.run.renew_key", spy)
    run = (sites := Sites()).audit(SETTINGS).manifest["run_id"]
    assert len(made) == 3 and unmasked_rows(sites, made[0]._secrets) == 500

    stolen = credentials.site_key(sites.folders["site-00"].private_key)
    secrets = {
        peer: stolen.exchange(ec.ECDH(), serialization.load_ssh_public_key(key.encode()))
        for peer, key in sites.keys.items()
        if peer != "site-00"
    }
    with pytest.raises(ValueError, match="did not cancel"):
        unmasked_rows(sites, secrets)
    left = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    left = b"".join([*left, *(codec.encode(each) for each in sites.received)])
    for key in made:
        for secret in (key._private.private_bytes_raw(), *key._secrets.values()):
            assert secret[:32] not in left and secret[:32].hex().encode() not in left
    assert not any(keys.held_key(folder, run) for folder in sites.folders.values())


def test_each_run_has_new_keys_for_one_more_exchange(monkeypatch):
    sites, replies, push = Sites(), [], Sites.push_messages
    monkeypatch.setattr(Sites, "push_messages", lambda *a: replies.extend(a[1]) or push(*a))
    for _ in range(2):
        sites.audit(SETTINGS)
    assert len(replies) == len(sites.received) + 2 * 3
    assert len({request.run_keys[name].public for name, request, _ in sites.received}) == 2 * 3


def test_a_key_that_its_site_did_not_sign_for_this_study_and_run_is_refused():
    (sites := Sites()).approve()
    brief, forged = sites.brief(), X25519PrivateKey.generate().public_key().public_bytes_raw()
    others = sites.brief({"rounds": 3}), sites.brief(run="earlier")
    of_others = [sites.new_keys(each) for each in others]
    true = sites.new_keys(brief)
    swaps = replace(true["site-01"], public=forged), true["site-02"]
    for swap in (*swaps, *(each["site-01"] for each in of_others)):
        reply = sites.send("site-00", brief, wire.Hello(), keys=true | {"site-01": swap})
        assert "no key that 'site-01' signed for this run" in reply.error.reason
    reply = sites.send("site-00", brief, wire.Hello(), keys={"site-00": true["site-00"]})
    assert "no key that 'site-01' signed" in reply.error.reason
    assert sites.send("site-00", brief, wire.Hello(), keys=true).has_content()


def test_a_mask_covers_one_value_even_if_the_record_of_steps_is_lost():
    (sites := Sites()).approve()
    first = sites.ask(wire.Hello(), nonce=b"1")
    Path("sites/site-00/steps.sqlite").unlink()
    Path("sites/site-00/runs").rename("lost")
    sites.table.query("site == 'site-00'").head(499).to_csv("site-00.csv", index=False)
    assert "repeated request has changed" in sites.ask(wire.Hello(), nonce=b"1")
    sites.restart("site-00")
    answers = first, sites.ask(wire.Hello(), nonce=b"1")
    before, after = (each[0]["hello sum"]["introduction"].words[0] for each in answers)
    assert (before != after).all()


def test_a_key_is_erased_when_its_approval_is_gone_or_its_run_is_abandoned(monkeypatch):
    (sites := Sites()).approve()
    folder = sites.folders["site-00"]
    sites.ask(wire.Hello())
    assert keys.held_key(folder, "study-1")
    for approval in folder.approved.iterdir():
        approval.unlink()
    assert "not approved" in sites.ask(wire.Hello())
    assert not keys.held_key(folder, "study-1")
    monkeypatch.setattr(keys, "LIFETIME_SECONDS", 0.1)
    assert sites.send("site-01", sites.brief(), wire.Hello()).error.code == wire.NEW_KEY
    wait_until(lambda: not keys.held_key(sites.folders["site-01"], "study-1"))


class Unlucky(Sites):
    """site-01 dies once it has answered a request of this kind, and the reply is lost."""

    kind, deaths = None, 0

    def _answer(self, message, context):
        body, reply = wire.unpack_request(message.content).body, super()._answer(message, context)
        dies = self._names[context.node_id] == "site-01" and type(body) is self.kind and self.deaths
        if not (dies and reply.has_content()):
            return reply
        self.deaths -= 1
        self.restart("site-01")
        return Message(Error(next(iter(flower_api.LOST)), "lost"), reply_to=message)


@pytest.mark.parametrize("kind", [wire.RoundRequest, wire.Close])
def test_a_run_goes_on_when_a_site_loses_its_key_and_its_reply(kind, monkeypatch):
    monkeypatch.setattr(server, "LOOK_SECONDS", 0.1)
    sites = Unlucky()
    sites.kind, sites.deaths = kind, 2
    result = sites.audit(SETTINGS)
    assert not sites.deaths
    quiet = {"workers": 1, "report": False, "progress": False}
    alike = fedfair.audit("study.yaml", data=sites.table, set=SETTINGS | {"silos": True}, **quiet)
    assert table_bytes(result.path) == table_bytes(alike.path)
    assert not any(keys.held_key(f, result.manifest["run_id"]) for f in sites.folders.values())


def test_a_site_that_always_loses_its_key_stops_the_run_by_name(monkeypatch):
    monkeypatch.setattr(server, "LOOK_SECONDS", 0.1)
    sites = Unlucky()
    sites.kind, sites.deaths = wire.Hello, 99
    with pytest.raises(fedfair.RunError, match="site 'site-01' keeps stopping"):
        sites.audit(SETTINGS)
