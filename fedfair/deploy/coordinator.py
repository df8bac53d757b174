"""The coordinator's steps: start a federation, admit sites, and keep its SuperLink running."""

import contextlib
import re
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from fedfair.base.files import atomic
from fedfair.deploy import credentials
from fedfair.deploy.control import Control, UnreachableError
from fedfair.deploy.daemon import POLL_SECONDS, daemon, in_charge_of
from fedfair.deploy.folders import (
    FEDERATION_VARIABLE,
    FORMAT_VERSION,
    FederationFolder,
    FederationSettings,
    Invitation,
    require_site_name,
    write_json,
)
from fedfair.engines.runtime import free_port, write_connection
from fedfair.errors import InputError, RunError
from fedfair.protocol.roster import fingerprint, key_fingerprint

DEFAULT_PORT = 9092


def init(folder: FederationFolder, address: str, invitation: Path) -> str:
    """Create a federation's folder and certificates, and write the invitation for its sites.

    Repeating it changes no key.

    Returns:
        The invitation's fingerprint.
    """
    host, port = host_and_port(address)
    address = _joined(host, port)
    if not (folder.path / "federation.json").exists():
        if folder.path.exists() and (not folder.path.is_dir() or any(folder.path.iterdir())):
            raise InputError(f"{folder.path} holds other files. Choose another --folder.")
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        credentials.write_certificates(folder.path, host)
        settings = FederationSettings(FORMAT_VERSION, address, free_port())
        write_json(folder.path / "federation.json", settings)
    elif (existing := folder.settings().address) != address:
        raise InputError(
            f"{folder.path} holds the federation at {existing}. Choose another --folder."
        )
    authority = folder.authority.read_text()
    write_json(invitation, Invitation(FORMAT_VERSION, address, authority))
    return fingerprint(authority)


def host_and_port(address: str) -> tuple[str, int]:
    """Split HOST or HOST:PORT into its parts. The port is 9092 if none is given."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.netloc == address and re.fullmatch(r"[a-z0-9._:-]+", parts.hostname or ""):
            return str(parts.hostname), parts.port or DEFAULT_PORT
    raise InputError(f"'{address}' is no address. Write HOST or HOST:PORT, as sites will reach it.")


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def admit(folder: FederationFolder, path: Path) -> tuple[str, str]:
    """Admit the site whose public key is in the file `path`.

    Returns:
        The site's name, and its key's fingerprint.
    """
    folder.settings()
    key, name = credentials.read_public_key(path)
    name = require_site_name(name or path.stem)
    for other, file in folder.admitted().items():
        same_key = credentials.read_public_key(file)[0] == key
        if same_key and other != name:
            raise InputError(f"{path} is the key of '{other}'. Each site needs its own.")
        if other.casefold() == name.casefold() and not same_key:
            raise InputError(f"'{other}' has another key. To replace it, first delete {file}.")
    line = path.read_text("utf-8")
    with atomic(folder.keys / f"{name}.pub") as partial:
        partial.write_text(line, "utf-8")
    return name, key_fingerprint(line)


def serve(
    folder: FederationFolder,
    say: Callable[[str], None],
    listen: str | None,
    control_port: int | None,
) -> None:
    """Run the SuperLink until this process is stopped, and start it again whenever it dies."""
    settings, log = folder.settings(), folder.log
    host, port = host_and_port(settings.address)
    local = host in ("localhost", "127.0.0.1")
    host = "127.0.0.1" if local else "::" if ":" in host else "0.0.0.0"
    host, port = host_and_port(listen) if listen else (host, port)
    settings.control_port = control_port or settings.control_port
    environment = {
        FEDERATION_VARIABLE: str(folder.path),
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
    }
    # With no --database, messages stay off the disk and pass several times faster. All that must
    # outlast it is in the admitted keys and the run's checkpoints.
    command: list[str | Path] = [
        *("--fleet-api-address", _joined(host, port)),
        *("--host", "127.0.0.1", "--port", str(settings.control_port)),
        *("--ssl-ca-certfile", folder.authority),
        *("--ssl-certfile", folder.path / "server.crt"),
        *("--ssl-keyfile", folder.path / "server.key"),
        *("--enable-supernode-auth", "--disable-runtime-dependency-installation"),
    ]
    with in_charge_of(folder.path, "serve"):
        if control_port:
            write_json(folder.path / "federation.json", settings)
        write_connection(
            folder.path / "flower", "federation", settings.control_port, folder.authority
        )
        while True:
            with daemon(
                folder.path, environment, log, "fedfair.deploy.superlink", *command
            ) as link:
                states: dict[str, str] | None = None
                while link.poll() is None:
                    time.sleep(POLL_SECONDS)
                    with contextlib.suppress(UnreachableError):
                        before, states = states, site_states(folder)
                        if before is None:
                            say(f"Serving {settings.address}. Stop with Ctrl-C.")
                        for name, state in sorted(states.items() - (before or {}).items()):
                            say(f"{name}: {state}")
            if states is None:
                raise RunError(
                    f"The SuperLink did not start. Are ports {port} and {settings.control_port} "
                    f"free? --listen and --control-port choose others. See {log}."
                )
            say("The SuperLink stopped. Starting it again.")


def site_states(folder: FederationFolder) -> dict[str, str]:
    """Bring the SuperLink's keys in line with those admitted, and word each site's state."""
    control = Control(folder)
    struck_off = control.match_admitted()
    words = {"registered": "admitted, and has not joined yet"}
    states = {name: words.get(node.status, node.status) for name, node in control.nodes().items()}
    return states | dict.fromkeys(
        struck_off, "its key was removed, so start `serve` again to admit it"
    )
