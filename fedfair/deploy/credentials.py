"""The federation's certificates, and the sites' keys."""

import ipaddress
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec

from fedfair.errors import InputError

VALID_DAYS = 825


def write_certificates(folder: Path, host: str) -> None:
    """Write a new federation's ca.crt, server.crt and server.key.

    The certificate authority's own key is used once, and is never stored.
    """
    authority_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer, now = _name("fedfair federation CA"), datetime.now(UTC)

    def certificate(
        path: Path,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        *extensions: x509.ExtensionType,
    ) -> None:
        builder = x509.CertificateBuilder(
            issuer,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),  # a site's clock may be behind
            now + timedelta(days=VALID_DAYS),
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
            *extensions,
        ):
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        signed = builder.sign(authority_key, hashes.SHA256())
        path.write_bytes(signed.public_bytes(forms.Encoding.PEM))

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    certificate(
        folder / "ca.crt", issuer, authority_key, x509.BasicConstraints(True, 0), signs_certificates
    )
    hosts = x509.SubjectAlternativeName(map(_host, {host, "127.0.0.1"}))
    certificate(
        folder / "server.crt",
        _name("fedfair coordinator"),
        server_key,
        x509.BasicConstraints(False, None),
        hosts,
    )
    _write_secret(folder / "server.key", server_key, forms.PrivateFormat.PKCS8)


def site_public_key(private: Path) -> bytes:
    """The public half of a site's permanent key, in OpenSSH's form.

    The private key is made if the file `private` does not exist, and is never replaced.
    """
    if not private.exists():
        _write_secret(private, ec.generate_private_key(ec.SECP384R1()), forms.PrivateFormat.OpenSSH)
    key = site_key(private).public_key()
    return key.public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)


def site_key(private: Path) -> ec.EllipticCurvePrivateKey:
    """Read a site's permanent private key from its file."""
    key = forms.load_ssh_private_key(private.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def sign(private: Path, statement: bytes) -> bytes:
    """An ECDSA signature by a site's permanent key."""
    return site_key(private).sign(statement, ec.ECDSA(hashes.SHA384()))


def verify(public: str, signature: bytes, statement: bytes) -> None:
    """Raise InvalidSignature unless the site with this public key signed the statement."""
    key = forms.load_ssh_public_key(public.encode())
    assert isinstance(key, ec.EllipticCurvePublicKey)
    key.verify(signature, statement, ec.ECDSA(hashes.SHA384()))


def read_public_key(path: Path) -> tuple[ec.EllipticCurvePublicKey, str]:
    """Read a .pub file, and return its key and the site's name that follows the key."""
    try:
        line = path.read_text("utf-8").strip()
        key = forms.load_ssh_public_key(line.encode())
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise ValueError("not an elliptic-curve key")
    except (OSError, ValueError, UnsupportedAlgorithm) as error:
        raise InputError(
            f"Cannot read {path} as a site's public key ({error}). It is the .pub file that "
            "`fedfair deploy key` wrote."
        ) from error
    return key, "".join(line.split(maxsplit=2)[2:])


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _write_secret(path: Path, key: ec.EllipticCurvePrivateKey, form: forms.PrivateFormat) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(key.private_bytes(forms.Encoding.PEM, form, forms.NoEncryption()))
