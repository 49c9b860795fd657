"""Redis, started with the planned command and configuration."""

import itertools
import re
import socket
import subprocess
import threading
import time

import pytest

from substrate_infra.config.values import amount
from substrate_infra.facts import substrate as ate
from tests.support.stacks import plan
from tests.support.tools import free_port, tool

STREAM, GROUP = "ax:stream:tasks", "ax-controllers"


class Refused(Exception):
    pass


class Client:
    """Just enough of the protocol to see each reply, and so each acknowledgement."""

    def __init__(self, port):
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            self.stream = connection.makefile("rwb")

    def __call__(self, *words):
        encoded = [str(word).encode() for word in words]
        self.stream.write(b"*%d\r\n" % len(encoded))
        self.stream.writelines(b"$%d\r\n%b\r\n" % (len(word), word) for word in encoded)
        self.stream.flush()
        return self.read()

    def read(self):
        line = self.stream.readline().decode()
        if not line.endswith("\r\n"):
            raise ConnectionError("Redis closed the connection")
        kind, rest = line[0], line[1:-2]
        if kind == "-":
            raise Refused(rest)
        if kind == "+":
            return rest
        if kind == ":":
            return int(rest)
        if rest == "-1":
            return None
        if kind == "$":
            return self.stream.read(int(rest) + 2)[:-2].decode()
        return [self.read() for _ in range(int(rest))]


class Redis:
    """The planned container, with another folder, port and address."""

    def __init__(self, folder, **settings):
        self.graph = plan("ax-redis", update=True, **settings)
        self.programs, self.folder, self.port = tool("redis") / "bin", folder, free_port()
        [self.container] = self.graph.pod("StatefulSet", ate.AX_REDIS)["containers"]
        self.env = self.secrets_of(self.container)
        mounts = {each["name"]: each["mountPath"] for each in self.container["volumeMounts"]}
        ours = {
            f"port {self.container['ports'][0]['containerPort']}": f"port {self.port}",
            f"dir {mounts['data']}": f'dir "{folder}"\nbind 127.0.0.1',
        }
        for name, text in self.graph.one("ConfigMap", ate.AX_REDIS).inputs["data"].items():
            assert ours.keys() <= set(text.splitlines())
            (folder / name).write_text("\n".join(ours.get(x, x) for x in text.splitlines()))
        program, *arguments = (
            re.sub(r"\$\((\w+)\)", lambda variable: self.env[variable[1]], word)
            for word in self.container["command"]
        )
        self.command = [self.programs / program]
        self.command += [word.replace(mounts["config"], str(folder)) for word in arguments]

    def secrets_of(self, container):
        return {
            each["name"]: self.graph.one("Secret", key["name"]).revealed["stringData"][key["key"]]
            for each in container["env"]
            if (key := each.get("valueFrom", {}).get("secretKeyRef"))
            and key["name"] == ate.AX_REDIS
        }

    def start(self):
        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(self.command, env=self.env, stdout=output)
        for _ in range(1200):
            if self.probe() == 0:
                return
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)
        pytest.fail(f"The readiness probe never passed:\n{log.read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def probe(self, **env):
        program, *arguments = self.container["readinessProbe"]["exec"]["command"]
        command = [self.programs / program, "-h", "127.0.0.1", "-p", str(self.port), *arguments]
        return subprocess.run(command, env=self.env | env, capture_output=True).returncode

    def client(self, workload=ate.AX_SERVER):
        """Logged in with the password that this workload of AX is given."""
        client = Client(self.port)
        [container] = self.graph.pod("Deployment", workload)["containers"]
        client("AUTH", self.secrets_of(container)["REDIS_PASSWORD"])
        return client


@pytest.fixture
def redis(request, tmp_path):
    memory = getattr(request, "param", None)
    server = Redis(tmp_path, **{"ax": {"redis": {"memory": memory}}} if memory else {})
    try:
        server.start()
        yield server
    finally:
        server.kill()


def test_redis_demands_the_password(redis):
    stranger = Client(redis.port)
    with pytest.raises(Refused, match="NOAUTH"):
        stranger("GET", "task")
    with pytest.raises(Refused, match="WRONGPASS"):
        stranger("AUTH", "guess")


def test_the_readiness_probe_passes_only_with_the_right_password(redis):
    assert redis.probe() == 0
    assert redis.probe(REDISCLI_AUTH="guess") != 0


def test_a_task_passes_from_the_server_to_the_controller(redis):
    server, controller, watcher = redis.client(), redis.client(ate.AX_CONTROLLER), redis.client()
    controller("XGROUP", "CREATE", STREAM, GROUP, "$", "MKSTREAM")
    watcher("SUBSCRIBE", "events")

    server("MULTI")
    server("SET", "task:a", "record")
    server("ZADD", "tasks", 1, "a")
    server("XADD", STREAM, "*", "task", "a")
    server("PUBLISH", "events", "a")
    entry = server("EXEC")[2]

    assert watcher.read() == ["message", "events", "a"]
    assert controller("XREADGROUP", "GROUP", GROUP, "one", "STREAMS", STREAM, ">") == [
        [STREAM, [[entry, ["task", "a"]]]]
    ]
    assert controller("GET", "task:a") == "record"
    assert controller("XACK", STREAM, GROUP, entry) == 1
    assert server("ZREVRANGE", "tasks", 0, -1) == ["a"]
    assert (server("ZREM", "tasks", "a"), server("DEL", "task:a")) == (1, 1)
    assert server("MGET", "task:a") == [None]


@pytest.mark.parametrize("redis", [None, "3Gi"], indirect=True)
def test_redis_may_fill_half_of_its_containers_memory(redis):
    limit = amount(redis.container["resources"]["limits"]["memory"])
    assert int(redis.client()("CONFIG", "GET", "maxmemory")[1]) == limit // 2


@pytest.mark.parametrize("redis", ["64Mi"], indirect=True)
def test_a_full_redis_refuses_writes_evicts_nothing_and_stays_ready(redis):
    client, stored = redis.client(), 0
    assert client("CONFIG", "GET", "maxmemory-policy")[1] == "noeviction"
    with pytest.raises(Refused, match="OOM"):
        for stored in range(64):
            client("SETRANGE", f"task:{stored}", 2**20, "x")
    assert client("DBSIZE") == stored > 0
    assert redis.probe() == 0
    # Deleting tasks is the way out.
    client("DEL", *(f"task:{number}" for number in range(stored)))
    assert client("SET", "task", "record") == "OK"


def test_no_acknowledged_write_is_lost_when_redis_is_killed(redis):
    client, acknowledged = redis.client(), []
    # A kill spares the page cache. Only this setting also covers the loss of the node.
    assert client("CONFIG", "GET", "appendfsync")[1] == "always"
    client("XGROUP", "CREATE", STREAM, GROUP, "$", "MKSTREAM")
    with pytest.raises(ConnectionError):
        for number in itertools.count():
            acknowledged.append(client("XADD", STREAM, "*", "task", number))
            if number == 50:
                threading.Thread(target=redis.process.kill).start()
    redis.kill()

    redis.start()
    [[_, entries]] = redis.client()("XREADGROUP", "GROUP", GROUP, "one", "STREAMS", STREAM, ">")
    assert [entry for entry, _ in entries][: len(acknowledged)] == acknowledged
