"""One table of what stays out of a folder and what goes, for a push and for the workbench alike.

Every key is made as the tests run.
"""

import base64
import json
import random
import textwrap
from datetime import UTC, datetime
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    pkcs12,
)

CREDENTIAL_FILES = [
    ".ssh/id_rsa",
    ".aws/credentials",
    ".npmrc",
    ".netrc",
    ".git-credentials",
    ".kube/config",
    "terraform.tfstate",
    ".streamlit/secrets.toml",
    "deep/er/.pypirc",
    "home/.docker/config.json",
    "home/.config/gh/hosts.yml",
    "home/.config/gcloud/legacy_credentials/me/adc.json",
    "home/.azure/accessTokens.json",
    "home/.aws/sso/cache/0f3c.json",
    "home/.cache/huggingface/token",
    "home/.cargo/credentials.toml",
    "home/.codex/auth.json",
    "infra/terraform.tfstate.backup",
    "infra/terraform.tfstate.1700000000.backup",
    "Prod.ENV",
    ".pgpass~",
    ".npmrc.conflict-0a1b2c",
    ".streamlit/secrets.conflict-0a1b2c.toml",
    ".aws.conflict-0a1b2c/credentials",
]
HARMLESS_FILES = [
    ".ssh/id_rsa.pub",
    ".ssh/known_hosts",
    ".aws/config",
    ".streamlit/config.toml",
    ".streamlit/secrets.toml.example",
    ".npmrc.example",
    ".env.conflict-0a1b2c.example",
    "home/.cargo/config.toml",
    "app/config.json",
    "app/credentials",
    "app/not.kube/config",
    "ansible/hosts.yml",
    "pkg/kubeconfig/load.go",
    "infra/main.tf.bak",
]


def _noise(size):
    return random.Random(size).randbytes(size)


def _armoured(label, body, fields=""):
    return f"-----BEGIN {label}-----\n{fields}{body}\n-----END {label}-----\n"


def _wrapped(data):
    return textwrap.fill(base64.b64encode(data).decode(), 64)


def _java_store(entry):
    return bytes.fromhex("feedfeed 00000002 00000001") + entry


@cache
def _keys():
    return {
        "rsa": rsa.generate_private_key(65537, 2048),
        "p256": ec.generate_private_key(ec.SECP256R1()),
        "p521": ec.generate_private_key(ec.SECP521R1()),
        "ed25519": ed25519.Ed25519PrivateKey.generate(),
    }


def pem_key(kind="rsa"):
    return _keys()[kind].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _certificate():
    key, name, day = _keys()["rsa"], x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    return x509.CertificateBuilder(name, name, key.public_key(), 1, day, day).sign(key, hashes.SHA256())


def _in_each_format():
    plain, locked = NoEncryption(), BestAvailableEncryption(b"password")
    for kind, key in _keys().items():
        for name, encoding in {"PEM": Encoding.PEM, "DER": Encoding.DER}.items():
            yield f"{kind}-{name}", key.private_bytes(encoding, PrivateFormat.PKCS8, plain)
            yield f"{kind}-{name}-locked", key.private_bytes(encoding, PrivateFormat.PKCS8, locked)
        yield f"{kind}-ssh", key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, plain)
        if kind != "ed25519":
            old = PrivateFormat.TraditionalOpenSSL
            yield f"{kind}-old-PEM", key.private_bytes(Encoding.PEM, old, plain)
            yield f"{kind}-old-DER", key.private_bytes(Encoding.DER, old, plain)
            yield f"{kind}-old-locked", key.private_bytes(Encoding.PEM, old, locked)
    yield "pkcs12", pkcs12.serialize_key_and_certificates(b"me", _keys()["rsa"], _certificate(), None, locked)


def _within_text(kind):
    pem = pem_key(kind).decode()
    account = json.dumps({"type": "service_account", "private_key": pem})
    texts = {
        "crlf": pem.replace("\n", "\r\n"),
        "bom": f"\ufeff{pem}",
        "yaml": f"tls:\n  key: |\n{textwrap.indent(pem, '    ')}",
        "json": account,
        "json-escaped": account.replace("/", r"\/").replace("+", r"\u002B").replace("=", r"\u003d"),
        "json-in-json": json.dumps({"account": account}),
        "one-line": pem.replace("\n", " "),
        "joined": pem.replace("\n", ""),
        "java": " +\n    ".join(json.dumps(line) for line in pem.splitlines(keepends=True)),
        "comment": textwrap.indent(pem, "// "),
        "late-in-a-log": "a line\n" * 100_000 + pem,
    }
    yield from ((f"{kind}-{name}", text.encode()) for name, text in texts.items())
    yield f"{kind}-utf16", pem.encode("utf-16")


@cache
def files_with_keys():
    age = "".join(random.Random(1).choices("QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L", k=58))
    pgp = _armoured("PGP PRIVATE KEY BLOCK", f"{_wrapped(_noise(250))}\n=AbCd", "Comment: Me <me@x>\n\n")
    return {
        **dict(_in_each_format()),
        **dict(_within_text("rsa")),
        **dict(_within_text("ed25519")),
        "after-a-certificate": _certificate().public_bytes(Encoding.PEM) + pem_key("p256"),
        "cut-short": pem_key()[:1000],
        "over-a-mebibyte": pem_key() + bytes(2**21),
        "age": f"# created today\nAGE-SECRET-KEY-1{age}\n".encode(),
        "pgp": pgp.encode(),
        "pgp-binary": bytes.fromhex("9458 04 65000000 16 092b06010401da470f01") + _noise(72),
        "putty": f"PuTTY-User-Key-File-3: ssh-ed25519\r\nPrivate-Lines: 1\r\n{_wrapped(_noise(36))}".encode(),
        "jks": _java_store(bytes.fromhex("00000001 300e060a2b060104012a02110101") + _noise(99)),
    }


@cache
def files_without_keys():
    label, certificate, public = "PRIVATE KEY", _certificate(), _keys()["rsa"].public_key()
    header, first_line, *_, last_line, footer = pem_key().decode().splitlines()
    texts = {
        "parser.py": f'BEGIN = "{header}"\nEND = "{footer}"\n',
        "builder.js": f'const pem = "{header}\\n" + body + "\\n{footer}";',
        "prose.md": f"It starts with {header} and {'goes on for a while ' * 50} until {footer}.",
        "shortened.md": _armoured(label, f"{first_line}\n...\n{last_line}"),
        "snipped.md": _armoured(label, f"{first_line}\n(snip)"),
        "placeholder.yaml": _armoured(label, "\n".join(["X" * 64] * 20)),
        "mention-and-certificate": f"{header}\n{certificate.public_bytes(Encoding.PEM).decode()}",
        "age.md": f"AGE-SECRET-KEY-1{'X' * 58}",
        "putty.md": "A .ppk file has PuTTY-User-Key-File-3: and Private-Lines: in it.",
        "pgp.asc": _armoured("PGP PUBLIC KEY BLOCK", _wrapped(_noise(900)), "\n"),
        # A search that backtracked would never get through these.
        "headers": f"{header}\n" * 30_000,
        "joiners": f"{header}\n{first_line}{' +' * 300}" * 1000,
        "almost": (header + f"\n{first_line[:-1]}+ + " * 7 + "!") * 1000,
    }
    return {name: text.encode() for name, text in texts.items()} | {
        "empty": b"",
        "certificate.pem": certificate.public_bytes(Encoding.PEM),
        "certificate.der": certificate.public_bytes(Encoding.DER),
        "public.pem": public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
        "public.der": public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo),
        "public-pkcs1.der": public.public_bytes(Encoding.DER, PublicFormat.PKCS1),
        "public.ssh": public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH),
        "trust.p12": pkcs12.serialize_key_and_certificates(None, None, None, [certificate], NoEncryption()),
        "trust.jks": _java_store(bytes.fromhex("00000002") + certificate.public_bytes(Encoding.DER)),
        "slides.key": b"PK\x03\x04" + _noise(5000),
        "odd-utf16": b"\xff\xfe\x00\xd8K",
    }


def folder_with_secrets():
    """Files by path: those that go, those skipped for their names, and those that hold a key."""
    harmless = dict.fromkeys(HARMLESS_FILES, b"harmless")
    return (
        harmless | {f"plain/{name}": data for name, data in files_without_keys().items()},
        dict.fromkeys(CREDENTIAL_FILES, b"secret"),
        {f"keys/{name}": data for name, data in files_with_keys().items()},
    )
