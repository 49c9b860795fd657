"""Getting upstream's files, and patching them."""

import hashlib
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from substrate_infra.errors import UserError
from substrate_infra.kubernetes.upstream import substrate_objects
from substrate_infra.releases import source
from substrate_infra.releases.documents import parse_objects
from substrate_infra.releases.images import mirrored
from substrate_infra.releases.source import MIRROR_VARIABLE, Access, Bundle
from substrate_infra.releases.substrate import Release
from tests.support.stacks import COMMIT, settings_of, small_mirror

MANIFEST = b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  one: x\n  two: y\n"


class Server(HTTPServer):
    """Serves MANIFEST at every path, and spoils `second.yaml` in the chosen way."""

    fault = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requested = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        fault = self.server.fault if self.path.endswith("second.yaml") else None
        body = {"portal": b"<html>Sign in</html>", "empty": b""}.get(fault, MANIFEST)
        self.send_response(404 if fault == "missing" else 200)
        if fault != "no length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(
            body.removesuffix(b"  two: y\n") if fault in ("cut", "no length") else body
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def bundle(server):
    return Bundle("thing", "v1", ("first.yaml", "deep/second.yaml"), server.url)


def cached_files(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_release_is_downloaded_once_with_progress(server, bundle):
    progress = []
    with source.using(Access(progress=progress.append)):
        first = source.load(bundle)
    with source.using(Access(download=False)):
        assert source.load(bundle) == first
    assert first["deep/second.yaml"][0]["data"] == {"one": "x", "two": "y"}
    assert server.requested == ["/first.yaml", "/deep/second.yaml"]
    assert progress[-1] == "Fetching thing v1 [2/2] deep/second.yaml"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("cut", "closed 9 bytes early"),
        ("no length", "may be cut short"),
        ("portal", "not a Kubernetes manifest"),
        ("empty", "it is empty"),
        ("missing", "404"),
    ],
)
def test_a_bad_download_never_enters_the_cache(server, bundle, tmp_path, fault, words):
    server.fault = fault
    with pytest.raises(UserError, match=words):
        source.load(bundle)
    assert cached_files(tmp_path) == []
    server.fault = None
    assert len(source.load(bundle)) == 2


def test_an_interrupted_download_never_enters_the_cache(bundle, tmp_path):
    def interrupt(line):
        if "[2/2]" in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), source.using(Access(progress=interrupt)):
        source.load(bundle)
    assert cached_files(tmp_path) == []


def test_a_release_asset_is_taken_only_with_its_checksum(bundle, tmp_path):
    asset = replace(bundle, paths=("first.yaml",), needs_checksum=True)
    with pytest.raises(UserError, match="No checksum is known"):
        source.load(asset)
    with pytest.raises(UserError, match="has SHA-256"):
        source.load(replace(asset, sha256="0" * 64))
    assert cached_files(tmp_path) == []
    assert source.load(replace(asset, sha256=hashlib.sha256(MANIFEST).hexdigest()))


def test_a_mirror_url_is_used_in_place_of_the_origin_and_never_poses_as_it(
    server, bundle, monkeypatch
):
    monkeypatch.setenv(MIRROR_VARIABLE, f"{server.url}/mirror/")
    source.load(bundle)
    assert server.requested[0] == "/mirror/thing/v1/first.yaml"
    monkeypatch.delenv(MIRROR_VARIABLE)
    with source.using(access := Access(download=False)):
        assert source.load(bundle) is None
    assert access.left_out == {"thing v1": "it is not in the cache, and `plan --fetch` gets it"}


def test_a_deployment_fails_where_the_mirror_lacks_the_release(server, bundle, monkeypatch):
    monkeypatch.setenv(MIRROR_VARIABLE, str(small_mirror()))
    with pytest.raises(UserError, match="the mirror has no folder"):
        source.load(bundle)
    monkeypatch.setenv(MIRROR_VARIABLE, "/no/such/folder")
    with pytest.raises(UserError, match="no folder or URL"):
        source.load(bundle)
    assert server.requested == []


def test_manifests_come_from_a_commit_and_never_from_a_tag():
    assert Release("v1.0.1").bundle().origin.endswith("/20778a6dbb01f13024642851bb592bf67c9fec05")
    assert Release("v1.0.2", COMMIT).bundle().origin.endswith(COMMIT)


def test_dates_and_equals_signs_stay_text():
    [parsed] = parse_objects(MANIFEST + b"  day: 2027-01-02\n  operator: =\n")
    assert (parsed["data"]["day"], parsed["data"]["operator"]) == ("2027-01-02", "=")


@pytest.fixture
def patched(tmp_path, monkeypatch):
    """The objects of the default release, after an edit to one of its files."""
    shutil.copytree(small_mirror() / "substrate/v1.0.1", tmp_path / "substrate/v1.0.1")
    monkeypatch.setenv(MIRROR_VARIABLE, str(tmp_path))

    def objects(file, old, new):
        path = tmp_path / "substrate/v1.0.1/manifests/ate-install" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        return {(o["kind"], o["metadata"]["name"]): o for o in substrate_objects(settings_of())}

    return objects


@pytest.mark.parametrize(
    ("file", "old", "new", "target"),
    [
        ("atenet-egress.yaml", "ext-proc", "filter", "no container ext-proc in Deployment"),
        (
            "ate-idp-server.yaml",
            "kind: Deployment",
            "kind: Rollout",
            "no Deployment ate-idp-server",
        ),
        ("ate-api-server.yaml", "kind: ServiceAccount", "kind: User", "no ServiceAccount"),
        ("atelet.yaml", "kind: DaemonSet", "kind: Deployment", "no DaemonSet"),
        ("sandboxconfig-gvisor.yaml", "gvisor-default", "gvisor", "no SandboxConfig"),
        ("ate-otel-config.yaml", "'on'", "${COLLECTOR}", "placeholder ${COLLECTOR} in ConfigMap"),
        ("atelet.yaml", "args: []", "args: ['--image=ko://a/b']", "placeholder ko://a/b"),
    ],
)
def test_a_release_that_has_moved_fails_with_release_file_and_target(
    patched, file, old, new, target
):
    with pytest.raises(UserError) as caught:
        patched(file, old, new)
    assert str(caught.value).startswith(f"substrate v1.0.1: manifests/ate-install/{file} has ")
    assert target in str(caught.value)


def test_a_flag_that_upstream_sets_already_is_replaced(patched):
    objects = patched("ate-idp-server.yaml", "args: []", "args: [--issuer=old, --other]")
    [container] = objects["Deployment", "ate-idp-server"]["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["--other", "--issuer=https://idp.ate-system.svc"]


def test_a_comment_in_a_config_file_is_no_placeholder(patched):
    objects = patched("ate-otel-config.yaml", "'on'", '"# uses ${THING}\\nkey: 1"')
    assert objects["ConfigMap", "ate-otel-config"]["data"]["OTEL"] == "# uses ${THING}\nkey: 1"


def test_a_pod_s_own_variable_is_no_placeholder(patched):
    shell = "args: ['echo ${MINE}']\n        env: [{name: MINE, value: x}]"
    objects = patched("atelet.yaml", "args: []", shell)
    [container] = objects["DaemonSet", "atelet"]["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["echo ${MINE}"]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("ghcr.io/a/b:v1@sha256:0", "m.io/a/b:v1@sha256:0"),
        ("ghcr.io/near/b:v1", "m.io/nearer/b:v1"),
        ("ghcr.io/nearly/b:v1", "m.io/nearly/b:v1"),
        ("redis:8", "m.io/hub/library/redis:8"),
        ("envoyproxy/envoy:v1", "m.io/hub/envoyproxy/envoy:v1"),
        ("quay.io/a:v1", "quay.io/a:v1"),
    ],
)
def test_an_image_goes_to_the_mirror_with_the_longest_prefix(image, expected):
    mirrors = {"ghcr.io": "m.io", "ghcr.io/near": "m.io/nearer", "docker.io": "m.io/hub"}
    assert mirrored(image, mirrors) == expected
