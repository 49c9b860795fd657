"""Redis servers in the cluster, and the configuration that they start with."""

from collections.abc import Iterator
from dataclasses import dataclass

from substrate_infra.facts import substrate as ate
from substrate_policies.model import Value
from substrate_policies.stack import Stack, once
from substrate_policies.unknowns import first
from substrate_policies.views.pods import Pod, all_pods, arguments, entry, image_parts

MEMORYSTORE = "redis.Instance"
_IMAGES = ("redis", "valkey", "redis-stack-server")


@dataclass
class Server:
    stack: Stack
    pod: Pod
    container: Value

    def option(self, name: str) -> str | None:
        """From the command line, or else from the configuration file that it names."""
        words = [word for each in arguments(self.container) for word in each.text().split(" ")]
        lines = [
            [word[2:], *words[at + 1 : at + 2]] for at, word in enumerate(words) if word[:2] == "--"
        ]
        if name not in (line[0] for line in lines):
            path = next((word for word in words if word.endswith(".conf")), None)
            lines = [line.split() for line in self._file(path).splitlines()] if path else []
        values = ["".join(line[1:2]) for line in lines if line and line[0].lower() == name]
        return values[-1].strip("\"'") if values else None

    def mount_at(self, path: str) -> Value | None:
        """The mount that holds the path: the deepest, where they nest."""
        mounts = {
            each["mountPath"].text().rstrip("/"): each
            for each in self.container["volumeMounts"].items()
        }
        within = [folder for folder in mounts if f"{path}/".startswith(f"{folder}/")]
        return mounts[max(within, key=len)] if within else None

    def volume(self, mount: Value) -> Value | None:
        name = mount["name"].text()
        return first(self.pod.spec["volumes"].items(), lambda each: each["name"].text() == name)

    def _file(self, path: str) -> str:
        mount = self.mount_at(path)
        volume = mount and self.volume(mount)
        if mount is None or volume is None:
            return ""
        file = mount["subPath"].text(path.rpartition("/")[2])
        for kind, source, field in (
            ("ConfigMap", volume["configMap"], "name"),
            ("Secret", volume["secret"], "secretName"),
        ):
            if source.given:
                namespace = self.stack.namespace(self.pod.resource)
                holder = self.stack.find(kind, source[field].text(), namespace)
                renamed = first(source["items"].items(), lambda each: each["path"].text() == file)
                key = renamed["key"].text() if renamed else file
                return entry(holder, key).text() if holder else ""
        return ""


@once
def servers(stack: Stack) -> list[Server]:
    return [Server(stack, pod, each) for pod in all_pods(stack) for each in _serving(pod)]


def _serving(pod: Pod) -> Iterator[Value]:
    """A Job or a sandbox with the Redis image is a client, or nobody's store."""
    if pod.resource.kind not in ("Deployment", "StatefulSet", "Pod"):
        return
    containers = pod.spec["containers"].items()
    known = [each for each in containers if image_parts(each["image"].hint())[0] in _IMAGES]
    is_ours = ate.AX_REDIS in (name.hint() for name in pod.names)
    yield from known[:1] or containers[: int(is_ours)]
