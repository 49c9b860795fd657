"""The key pools, made from real keys and parsed in the formats that Substrate reads."""

import base64
import datetime
import hashlib
import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from substrate_infra.config.project import SECRET
from tests.support.stacks import plan

ATE, SIGNER = "ate-system", "podcertificate-controller-system"
STACK_OF_LINE = {"1.x": "dev", "0.2": "ax-redis"}
CA_POOLS = [
    ("1.x", "service-dns-ca-pool", SIGNER, "ed25519"),
    ("1.x", "pod-identity-ca-pool", SIGNER, "ed25519"),
    ("1.x", "postgres-ca-pool", SIGNER, "ed25519"),
    ("1.x", "actor-id-ca-pool", ATE, "secp256r1"),
    ("1.x", "egress-mitm-ca-pool", ATE, "secp256r1"),
    ("0.2", "service-dns-ca-pool", SIGNER, "ed25519"),
    ("0.2", "pod-identity-ca-pool", SIGNER, "ed25519"),
    ("0.2", "actor-id-ca-pool", ATE, "ed25519"),
]
each_line = pytest.mark.parametrize("line", STACK_OF_LINE)


def secret(line, name, namespace=ATE):
    return plan(STACK_OF_LINE[line], update=True).one("Secret", name, namespace)


def data(line, name, namespace=ATE):
    return secret(line, name, namespace).revealed["stringData"]


def der(text):
    """As strict as Go's JSON is with a byte slice: the standard alphabet, with padding."""
    return base64.b64decode(text, validate=True)


def pkcs8(key, encoding):
    return key.private_bytes(encoding, PrivateFormat.PKCS8, serialization.NoEncryption())


def signing_key(entry):
    encoded = der(entry["SigningKeyPKCS8"])
    key = serialization.load_der_private_key(encoded, None)
    # That loader takes other formats too.
    assert pkcs8(key, Encoding.DER) == encoded
    return key


def algorithm_of(key):
    return "ed25519" if isinstance(key, ed25519.Ed25519PrivateKey) else key.curve.name


def authority(line, name, namespace):
    [entry] = json.loads(data(line, name, namespace)["pool"])["CAs"]
    return signing_key(entry), x509.load_der_x509_certificate(der(entry["RootCertificateDER"]))


@pytest.mark.parametrize(("line", "name", "namespace", "algorithm"), CA_POOLS)
def test_a_ca_pool_holds_one_active_key_with_its_root(line, name, namespace, algorithm):
    files = data(line, name, namespace)
    pool = json.loads(files["pool"])
    assert secret(line, name, namespace).inputs["type"] == "kubernetes.io/tls"
    assert files.keys() == {"pool", "tls.crt", "tls.key"}
    assert pool.keys() == {"CAs", "ActiveForSigning"}
    assert pool["CAs"][0].keys() == {"ID", "SigningKeyPKCS8", "RootCertificateDER"}
    assert pool["ActiveForSigning"] == pool["CAs"][0]["ID"]

    key, root = authority(line, name, namespace)
    assert algorithm_of(key) == algorithm
    assert root.public_key() == key.public_key()
    assert files["tls.key"].encode() == pkcs8(key, Encoding.PEM)
    assert files["tls.crt"].encode() == root.public_bytes(Encoding.PEM)


@pytest.mark.parametrize(("line", "name", "namespace"), [row[:3] for row in CA_POOLS])
def test_a_root_is_a_named_authority_that_lasts_ten_years(line, name, namespace):
    _, root = authority(line, name, namespace)
    usage = root.extensions.get_extension_for_class(x509.KeyUsage).value
    assert root.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert usage.digital_signature and usage.key_cert_sign
    assert root.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value
    assert root.not_valid_after_utc - root.not_valid_before_utc >= datetime.timedelta(days=3650)


@each_line
def test_the_token_pool_holds_one_active_es256_key(line):
    files = data(line, "actor-id-jwt-pool")
    pool = json.loads(files["pool"])
    [entry] = pool["Authorities"]
    assert files.keys() == {"pool"}
    assert pool.keys() == {"Authorities", "ActiveForSigning"}
    assert entry.keys() == {"ID", "Algorithm", "SigningKeyPKCS8"}

    key = signing_key(entry)
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    fingerprint = base64.urlsafe_b64encode(hashlib.sha256(public).digest()).decode().rstrip("=")
    assert (entry["Algorithm"], algorithm_of(key)) == ("ES256", "secp256r1")
    assert entry["ID"] == pool["ActiveForSigning"] == {"1.x": fingerprint, "0.2": "1"}[line]


@each_line
def test_the_gateway_is_given_the_actors_root_and_no_key(line):
    _, root = authority(line, "actor-id-ca-pool", ATE)
    assert data(line, "actor-id-ca-certs") == {"ca.crt": root.public_bytes(Encoding.PEM).decode()}


@each_line
def test_a_line_has_only_its_own_pools_each_secret_and_with_a_key_of_its_own(line):
    secrets = plan(STACK_OF_LINE[line], update=True).all("Secret")
    pools = {
        each.inputs["metadata"]["name"]: each
        for each in secrets
        if "pool" in each.revealed["stringData"]
    }
    assert pools.keys() == {"actor-id-jwt-pool", *(row[1] for row in CA_POOLS if row[0] == line)}

    keys = set()
    for each in pools.values():
        assert set(each.inputs["stringData"].values()) == {SECRET}
        pool = json.loads(each.revealed["stringData"]["pool"])
        keys |= {entry["SigningKeyPKCS8"] for entry in pool.get("CAs") or pool["Authorities"]}
    assert len(keys) == len(pools)
