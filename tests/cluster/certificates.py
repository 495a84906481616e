"""Certificates for tests of mutual TLS."""

import datetime
import ipaddress
import ssl

import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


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
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names = [x509.Name.from_rfc4514_string(title) for title in (f"CN={name}", subject)]
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    loopback = x509.SubjectAlternativeName([address, x509.DNSName("job")])
    pem = serialization.Encoding.PEM
    authority, member = (
        x509.CertificateBuilder(names[0], subject, key.public_key(), serial, now - day, now + day)
        .add_extension(extension, critical=False)
        .sign(keys[0], hashes.SHA256())
        .public_bytes(pem)
        for subject, key, serial, extension in zip(
            names, keys, (1, 2), (x509.BasicConstraints(True, None), loopback), strict=True
        )
    )
    key = keys[1].private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    paths = {kind: folder / f"{name}.{kind}" for kind in ("cert", "key", "ca")}
    for path, text in zip(paths.values(), (member, key, authority), strict=True):
        path.write_bytes(text)
    return {kind: str(path) for kind, path in paths.items()}
