"""Certificates for tests of mutual TLS."""

import datetime
import ipaddress
import ssl

import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def as_strict_as_python_3_13(monkeypatch):
    """Make default contexts refuse these certificates, which lack key identifiers."""

    def strict(create):
        def context(*arguments, **keywords):
            made = create(*arguments, **keywords)
            made.verify_flags |= ssl.VERIFY_X509_STRICT
            return made

        return context

    for module, name in [
        (ssl, "create_default_context"),
        (urllib3.connection, "create_urllib3_context"),
    ]:
        monkeypatch.setattr(module, name, strict(getattr(module, name)))


def make_authority(folder, name, subject="CN=member"):
    """Return the paths of a certificate for 127.0.0.1 and "job", its key, and its authority."""
    return Authority(name).issue(folder, name, "127.0.0.1", "job", subject)


class Authority:
    def __init__(self, name):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        self._certificate = self._sign(self._name, self._key, x509.BasicConstraints(True, None))

    def issue(self, folder, stem, address, dns_name, subject="CN=member"):
        """Return the paths of a member's certificate, its key, and this authority's certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.IPAddress(ipaddress.ip_address(address)), x509.DNSName(dns_name)]
        member = self._sign(
            x509.Name.from_rfc4514_string(subject), key, x509.SubjectAlternativeName(names)
        )
        secret = key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        paths = {kind: folder / f"{stem}.{kind}" for kind in ("cert", "key", "ca")}
        for path, text in zip(paths.values(), (member, secret, self._certificate), strict=True):
            path.write_bytes(text)
        return {kind: str(path) for kind, path in paths.items()}

    def _sign(self, subject, key, extension):
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        return (
            x509.CertificateBuilder(
                self._name, subject, key.public_key(), serial, now - day, now + day
            )
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(PEM)
        )
