"""The keys from which a site makes its masks for secure aggregation.

A site makes a new key for each run, and never writes it to disk. Its permanent key only signs that
key, so someone who steals the permanent key later cannot unmask a recorded run. A site that has
lost its run's key, as by a restart, offers a new one, and the request is put to all sites again.
"""

from pathlib import Path
from threading import Timer

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from fedfair.base import codec
from fedfair.base.text import printable
from fedfair.config.experiment import Experiment
from fedfair.deploy import credentials
from fedfair.deploy.folders import SiteFolder
from fedfair.errors import Refusal
from fedfair.protocol.messages import Answer, Brief, Request, SignedKey
from fedfair.protocol.roster import key_fingerprint
from fedfair.protocol.sums import digest, masked, occasion

# Nothing tells a site that a run was abandoned, so a key expires. A longer run just gets new ones.
LIFETIME_SECONDS = 3600.0

_held: dict[tuple[Path, str], "RunKey"] = {}  # by site and run


class RunKey:
    """A site's X25519 key for one run, and the secret that it shares with each other site."""

    def __init__(self, site: SiteFolder, name: str, study_id: str, brief: Brief) -> None:
        self._name, self._study_id, self._brief = name, study_id, brief
        self._private = X25519PrivateKey.generate()
        public = self._private.public_key().public_bytes_raw()
        signature = credentials.sign(site.private_key, self._statement(name, public))
        self.signed = SignedKey(public, signature)
        self.expiry = Timer(LIFETIME_SECONDS, erase_key, (site, brief.run))
        self.expiry.daemon = True
        self._agreed: dict[str, SignedKey] = {}
        self._secrets: dict[str, bytes] = {}
        self._covered: dict[bytes, bytes] = {}  # by occasion, the digest of what was masked

    def agrees(self, study_id: str, keys: dict[str, SignedKey]) -> bool:
        """Whether this key is among the `keys` of all sites, and has been used with no other set.

        The first call that finds it there checks the others' signatures, and derives the secrets.
        """
        if study_id != self._study_id or keys.get(self._name) != self.signed:
            return False
        if not self._agreed:
            peers = (peer for peer in self._brief.keys if peer != self._name)
            self._secrets, self._agreed = {p: self._secret(p, keys.get(p)) for p in peers}, keys
        return keys == self._agreed

    def mask(self, answer: Answer, request: Request) -> Answer:
        """Add the masks to an answer's summands.

        It refuses to use one mask for two different answers, since that would show the coordinator
        their difference.
        """
        when, covered = occasion(request, self._name), digest(answer)
        if self._covered.setdefault(when, covered) != covered:
            raise Refusal("its answer to a repeated request has changed. Repeat the command")
        return masked(answer, self._name, self._secrets, request, len(self._brief.keys))

    def _secret(self, peer: str, key: SignedKey | None) -> bytes:
        public, signature = (key.public, key.signature) if key else (b"", b"")
        try:
            credentials.verify(self._brief.keys[peer], signature, self._statement(peer, public))
            shared = self._private.exchange(X25519PublicKey.from_public_bytes(public))
        except (InvalidSignature, ValueError):
            raise Refusal(f"it was sent no key that '{peer}' signed for this run") from None
        # Without the names, a peer that copied another's key would make two masks cancel.
        return shared + codec.encode(sorted((self._name, peer)))

    def _statement(self, name: str, public: bytes) -> bytes:
        return codec.encode(("fedfair run key", self._study_id, self._brief.run, name, public))


def held_key(site: SiteFolder, run: str) -> RunKey | None:
    """The site's key for the run, if it has one."""
    return _held.get((site.path, run))


def renew_key(site: SiteFolder, name: str, study_id: str, brief: Brief) -> SignedKey:
    """Make the site a key for the run, in place of any that it had."""
    erase_key(site, brief.run)
    key = _held[site.path, brief.run] = RunKey(site, name, study_id, brief)
    key.expiry.start()
    return key.signed


def erase_key(site: SiteFolder, run: str) -> None:
    """Drop the site's key for the run, with the secrets that came of it."""
    if key := _held.pop((site.path, run), None):
        key.expiry.cancel()


def require_approved_keys(site: SiteFolder, name: str, study: Experiment, brief: Brief) -> None:
    """Refuse unless the permanent keys that the coordinator sent are those in the study."""
    own = key_fingerprint(credentials.site_public_key(site.private_key).decode())
    given = {peer: key_fingerprint(key) for peer, key in brief.keys.items()}
    for peer in (*study.sites, *given):
        if given.get(peer) != study.sites.get(peer):
            raise Refusal(
                f"the key that it was sent for '{printable(peer)}' is not the one that it approved"
            )
    if given.get(name) != own or len({*given.values()}) < len(given):
        raise Refusal("the study does not list each site with a key of its own")
