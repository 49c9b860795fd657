"""The bootstrap Jobs against PostgreSQL 18, set up as Cloud SQL sets up an instance."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import cloud
from tests.support.stacks import plan
from tests.support.tools import free_port, tool

# PostgreSQL refuses to run as root.
NOBODY = 65534
AS_SERVER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
SUPERUSER = "cloudsqladmin"
# In place of the tokens that Cloud SQL takes from its IAM users.
TOKEN = "token"
MOCK_CA = cloud.computed("gcp:sql/databaseInstance:DatabaseInstance", {})["serverCaCerts"][0]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def give_to_server(folder):
    if AS_SERVER:
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, NOBODY, NOBODY)


def relocate(installation, folder):
    """Copies the server. Its programs hold their own path, which slashes keep at one length."""
    for part in ("lib", "share"):
        unused = shutil.ignore_patterns("*.a", "man", "terminfo")
        shutil.copytree(installation / part, folder / part, symlinks=True, ignore=unused)
    old = bytes(installation.resolve())
    new = bytes(folder).ljust(len(old), b"/")
    (folder / "bin").mkdir()
    for name in ("initdb", "postgres"):
        program = folder / "bin" / name
        program.write_bytes((installation / "bin" / name).read_bytes().replace(old, new))
        program.chmod(0o755)


def issue(folder, name, *options):
    """Writes NAME.key and NAME.crt. Like Cloud SQL's, the certificate names no address."""
    command = [tool("postgres") / "bin" / "openssl", "req", "-x509", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt"


class Instance:
    """A server with the users and the databases of a plan."""

    def __init__(self, graph, folder, port):
        self.graph, self.folder = graph, folder
        self.env = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "HOME": str(folder)}
        users = {each.name: each.revealed for each in graph.all("sql.User")}
        self.logins = {
            each.inputs["name"]: users[each.name]["name"] for each in graph.all("sql.Database")
        }
        [self.admin] = [each for each in users.values() if "password" in each]

    def create_users_and_databases(self):
        self.as_superuser(
            "CREATE ROLE cloudsqlsuperuser CREATEROLE CREATEDB",
            f"CREATE ROLE {quoted(self.admin['name'])} LOGIN CREATEROLE CREATEDB"
            f" PASSWORD '{self.admin['password']}' IN ROLE cloudsqlsuperuser",
        )
        for database, login in self.logins.items():
            self.add_login(login)
            self.as_superuser(f"CREATE DATABASE {quoted(database)} OWNER cloudsqlsuperuser")

    def add_login(self, login):
        self.as_superuser(f"CREATE ROLE {quoted(login)} LOGIN PASSWORD '{TOKEN}'")

    def run_job(self, database, login=None, ca=None):
        """The planned container, with this server's address, port and authority."""
        pod = self.graph.pod("Job", f"bootstrap-{database}")
        [container], [volume] = pod["containers"], pod["volumes"]
        [mount] = container["volumeMounts"]
        files = self.graph.one("ConfigMap", volume["configMap"]["name"]).inputs["data"]
        authority = (ca or self.folder / "authority.crt").read_text()
        for name, text in files.items():
            (self.folder / name).write_text(authority if text == MOCK_CA["cert"] else text)

        def here(text):
            return text.replace(mount["mountPath"], str(self.folder))

        env = {each["name"]: here(self._value(each)) for each in container["env"]}
        assert env["PGHOST"] == cloud.DATABASE_ADDRESS
        words = map(here, container["command"] + container["args"])
        planned = self.logins[database]
        return self._run([word.replace(planned, login or planned) for word in words], env)

    def bootstrap(self, login=None):
        for database in self.logins:
            result = self.run_job(database, login)
            # A grant that the administrator may not make is only a warning.
            assert result.returncode == 0 and "WARNING" not in result.stderr, result.stderr

    def sql(self, user, database, *statements, password=TOKEN):
        """The last statement's result. Raises `Refused` at the first that fails."""
        command = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
        command += ["--set=ON_ERROR_STOP=1", *(f"--command={each}" for each in statements)]
        result = self._run(
            command, {"PGUSER": user, "PGDATABASE": database, "PGPASSWORD": password}
        )
        if result.returncode:
            raise Refused(result.stderr)
        return result.stdout.strip().rpartition("\n")[2]

    def as_login(self, database, *statements):
        return self.sql(self.logins[database], database, *statements)

    def as_superuser(self, *statements):
        return self.sql(SUPERUSER, "postgres", *statements)

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        key = variable["valueFrom"]["secretKeyRef"]
        return self.graph.one("Secret", key["name"]).revealed["stringData"][key["key"]]

    def _run(self, command, env):
        program = tool("postgres") / "bin" / command[0]
        return subprocess.run(
            [program, *command[1:]], env=env | self.env, capture_output=True, text=True, timeout=60
        )


class Refused(Exception):
    pass


@pytest.fixture(scope="module")
def start():
    """Starts a new server for a plan."""
    installation = tool("postgres")
    # Root's own temporary folders, and its checkout, may be closed to the server's user.
    with tempfile.TemporaryDirectory(dir="/tmp" if AS_SERVER else None) as scratch:
        home = Path(scratch)
        if AS_SERVER:
            relocate(installation, home)
            installation = home
        (home / "password").write_text(TOKEN)
        give_to_server(home)
        initdb = [installation / "bin" / "initdb", "empty", f"--username={SUPERUSER}"]
        initdb += ["--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        subprocess.run(initdb, cwd=home, env={}, check=True, stdout=subprocess.PIPE, **AS_SERVER)

        empty = home / "empty"
        issue(empty, "authority")
        issue(empty, "server", "-CA", "authority.crt", "-CAkey", "authority.key")
        (empty / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        yield lambda graph: running(graph, installation, empty)


@contextmanager
def running(graph, installation, empty):
    port = free_port()
    folder = shutil.copytree(empty, Path(tempfile.mkdtemp(dir=empty.parent)), dirs_exist_ok=True)
    give_to_server(folder)
    command = [installation / "bin" / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", str(port)]
    command += ["--ssl=on", "--fsync=off", "--unix-socket-directories="]
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env={}, stderr=output, **AS_SERVER)
    try:
        while "ready to accept connections" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        instance = Instance(graph, folder, port)
        instance.create_users_and_databases()
        yield instance
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()
        shutil.rmtree(folder)


def with_ax():
    return plan(update=True, ax={"enabled": True})


def on_0_2():
    return plan("ax-redis", update=True)


def api_settings(graph):
    return (
        graph.one("ConfigMap", "ate-api-server-envvars").inputs["data"]
        | graph.one("Secret", "ate-api-server-secret-envvars").revealed["stringData"]
    )


def as_api(instance, role, *statements):
    """As Substrate 1.x connects: in the role and the schema that its settings name."""
    settings = api_settings(instance.graph)
    return instance.as_login(
        "atepg",
        f"SET ROLE {settings[f'ATE_API_POSTGRES_{role}_ROLE']}",
        f"SET search_path TO {settings['ATE_API_POSTGRES_SCHEMA']}",
        *statements,
    )


@pytest.fixture(scope="module")
def migrated(start):
    """Substrate 1.x and AX, each after its Job and its first migration."""
    with start(with_ax()) as instance:
        instance.bootstrap()
        as_api(
            instance,
            "OWNER",
            "SELECT pg_advisory_lock(1)",
            # What PUBLIC has by default would hide a missing grant.
            "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON ROUTINES FROM PUBLIC",
            "CREATE TYPE state AS ENUM ('running', 'suspended')",
            "CREATE TABLE actors (id serial PRIMARY KEY, state state)",
            "CREATE INDEX ON actors (state)",
            "CREATE FUNCTION answer() RETURNS int RETURN 42",
        )
        instance.as_login("ax", "CREATE TABLE tasks (name text PRIMARY KEY)")
        yield instance


def test_the_api_reads_and_writes_what_a_later_migration_created(migrated):
    changes = (
        "INSERT INTO actors (state) VALUES ('running'), ('running')",
        "UPDATE actors SET state = 'suspended'",
        "DELETE FROM actors WHERE id = 1",
    )
    read = "SELECT id, state, answer() FROM actors FOR UPDATE"
    assert as_api(migrated, "READ_WRITE", *changes, read) == "2|suspended|42"


@pytest.mark.parametrize(
    ("role", "statement"),
    [
        ("READ_WRITE", "CREATE TABLE more ()"),
        ("READ_WRITE", "ALTER TABLE actors ADD more int"),
        ("READ_WRITE", "TRUNCATE actors"),
        ("READ_WRITE", "DROP TABLE actors"),
        ("OWNER", "CREATE TABLE public.more ()"),
        ("OWNER", "CREATE SCHEMA more"),
        ("OWNER", "CREATE ROLE more"),
        ("OWNER", "SET ROLE cloudsqlsuperuser"),
        ("OWNER", "GRANT substrate_owner TO cloudsqlsuperuser"),
    ],
)
def test_the_apis_roles_can_do_no_more_than_it_needs(migrated, role, statement):
    with pytest.raises(Refused, match=r"permission denied|must be owner"):
        as_api(migrated, role, statement)


@pytest.mark.parametrize(("own", "other"), [("ax", "atepg"), ("atepg", "ax")])
def test_neither_login_reaches_the_others_database(migrated, own, other):
    with pytest.raises(Refused, match=f'permission denied for database "{other}"'):
        migrated.sql(migrated.logins[own], other, "SELECT")


def test_running_the_jobs_again_keeps_the_data_and_the_grants(start):
    with start(with_ax()) as instance:
        instance.bootstrap()
        as_api(instance, "OWNER", "CREATE TABLE actors AS SELECT 'kept' AS name")
        instance.as_login("ax", "CREATE TABLE tasks AS SELECT 'kept' AS name")
        instance.bootstrap()
        assert as_api(instance, "READ_WRITE", "TABLE actors") == "kept"
        assert instance.as_login("ax", "TABLE tasks") == "kept"


def test_substrate_0_2_can_start_only_after_its_job_which_may_run_twice(start):
    with start(on_0_2()) as instance:
        schema = api_settings(instance.graph)["ATE_API_POSTGRES_SCHEMA"]
        start_up = (
            f"CREATE SCHEMA IF NOT EXISTS {schema}",
            f"CREATE TABLE IF NOT EXISTS {schema}.actors AS SELECT 'kept' AS name",
            f"TABLE {schema}.actors",
        )
        with pytest.raises(Refused, match="permission denied"):
            instance.as_login("atepg", *start_up)
        for _ in range(2):
            instance.bootstrap()
            assert instance.as_login("atepg", *start_up) == "kept"
        with pytest.raises(Refused, match="permission denied"):
            instance.as_login("atepg", "CREATE ROLE more")


def test_switching_ax_off_can_drop_its_database_and_then_its_user(start):
    with start(with_ax()) as instance:
        instance.bootstrap()
        instance.as_login("ax", "CREATE TABLE tasks ()")
        drop_user = f"DROP ROLE {quoted(instance.logins['ax'])}"
        with pytest.raises(Refused, match="some objects depend on it"):
            instance.as_superuser(drop_user)
        admin = instance.admin
        instance.sql(admin["name"], "postgres", "DROP DATABASE ax", password=admin["password"])
        instance.as_superuser(drop_user)

        # Pulumi deletes a resource before those that it waits for.
        [database] = [
            each for each in instance.graph.all("sql.Database") if each.inputs["name"] == "ax"
        ]
        assert instance.graph.waits(database, instance.graph.one("sql.User", instance.logins["ax"]))


def test_a_job_refuses_a_server_of_another_authority(migrated, tmp_path):
    result = migrated.run_job("atepg", ca=issue(tmp_path, "stranger"))
    assert result.returncode != 0
    assert "certificate verify failed" in result.stderr


def test_a_job_that_fails_half_way_says_so_and_leaves_nothing_behind(start):
    with start(with_ax()) as instance:
        result = instance.run_job("atepg", login="not-yet-created")
        assert result.returncode != 0
        assert 'role "not-yet-created" does not exist' in result.stderr
        assert instance.as_superuser("SELECT to_regrole('substrate_owner') IS NULL") == "t"


def test_an_odd_login_name_stays_text(start):
    login = """Odd"; DROP SCHEMA public; --' \\q :DBNAME"""
    with start(with_ax()) as instance:
        instance.add_login(login)
        instance.bootstrap(login)
        assert instance.sql(login, "atepg", "SET ROLE substrate_owner", "SELECT 1") == "1"
        assert instance.sql(login, "ax", "CREATE TABLE public.tasks ()", "SELECT user") == login
