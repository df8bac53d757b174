"""How a site reaches its coordinator: directly, or through the hospital's proxy."""

import base64
import ssl
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPException, HTTPSConnection
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from fedfair.deploy.coordinator import host_and_port
from fedfair.deploy.folders import Invitation
from fedfair.errors import InputError

CONNECT_SECONDS = 5
OUT_OF_DATE = 9, 10  # OpenSSL's codes for a certificate that is not yet valid, or no longer


def proxy_for(address: str) -> str:
    """The proxy for this address, by HTTPS_PROXY, HTTP_PROXY and NO_PROXY, or "" for none."""
    host, proxies = host_and_port(address)[0], getproxies()
    if host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return ""
    proxy = proxies.get("https") or proxies.get("http") or ""
    if proxy and "://" in proxy and not proxy.startswith("http://"):
        raise InputError("The proxy's address must start with http://. TLS runs inside its tunnel.")
    return proxy and f"http://{proxy.removeprefix('http://').rstrip('/')}"


def for_grpc(address: str) -> dict[str, str]:
    """The environment that sends gRPC by the same route, since it ignores HTTPS_PROXY."""
    if proxy := proxy_for(address):
        with_port = proxy if urlsplit(proxy).port else f"{proxy}:80"
        return {"grpc_proxy": with_port, "no_grpc_proxy": "127.0.0.1"}
    return {"no_grpc_proxy": host_and_port(address)[0]}


def obstacle(invitation: Invitation) -> str:
    """Try a TLS connection to the coordinator, and return why it failed, or "" if it worked.

    gRPC itself would retry for ever, and say nothing.

    Raises:
        InputError: If the invitation is damaged, or the server's certificate is not to be trusted.
    """
    host, port = host_and_port(invitation.address)
    try:
        context = ssl.create_default_context(cadata=invitation.authority)
    except (ssl.SSLError, ValueError) as error:
        raise InputError("The invitation is damaged. Ask the coordinator for it again.") from error
    context.set_alpn_protocols(["h2"])
    proxy = urlsplit(proxy_for(invitation.address))
    first = (proxy.hostname, proxy.port or 80) if proxy.hostname else (host, port)
    with closing(HTTPSConnection(*first, timeout=CONNECT_SECONDS, context=context)) as connection:
        if proxy.hostname:
            login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode())
            headers = {"Proxy-Authorization": f"Basic {login.decode()}"} if proxy.username else {}
            connection.set_tunnel(host, port, headers)
        try:
            connection.connect()
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in OUT_OF_DATE:
                raise InputError(
                    f"By this machine's clock, which says {datetime.now(UTC):%Y-%m-%d %H:%M} UTC, "
                    f"the coordinator's {error.verify_message}. Set the clock if it is wrong, or "
                    "else ask the coordinator for a new invitation."
                ) from error
            raise InputError(
                f"The server at {invitation.address} is not the invitation's coordinator "
                f"({error.verify_message}). Nothing was sent."
                + " A proxy that opens TLS must let this address pass."
                * bool(proxy.hostname)
            ) from error
        except (OSError, HTTPException) as error:
            return f"{error}, by way of the proxy {first[0]}" if proxy.hostname else str(error)
    return ""
