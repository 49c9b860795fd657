"""All that the doctor can do to a cluster: GET."""

import json
from typing import Any

from kubernetes.client import ApiClient, ApiException, Configuration
from urllib3.exceptions import HTTPError

from substrate_infra.errors import UserError
from substrate_infra.facts.kubernetes import Object

REQUEST_SECONDS = 20.0
_PAGE = 500


class Unreadable(Exception):
    """The cluster answers, but not this. The arguments are the cause and the fix."""


class Reader:
    def __init__(self, configuration: Configuration) -> None:
        # Or each time-out would be waited for four times.
        configuration.retries = False
        self.server = configuration.host
        self._client = ApiClient(configuration)
        self._answers: dict[str, Object | None] = {}

    def get(self, path: str, **query: Any) -> Object | None:
        """None if there is no such thing. Nothing is asked twice, so all checks see the same."""
        _, url, headers, _, _ = self._client.param_serialize(
            "GET",
            path,
            query_params=list(query.items()),
            header_params={"Accept": "application/json"},
            auth_settings=["BearerToken"],
        )
        if url not in self._answers:
            self._answers[url] = self._interpret(path, *self._fetch(url, headers))
        return self._answers[url]

    def all(
        self, api_version: str, plural: str, namespace: str | None = None, **selectors: str
    ) -> list[Object]:
        scope = f"/namespaces/{namespace}" if namespace else ""
        path = f"{_root(api_version)}{scope}/{plural}"
        items: list[Object] = []
        query: Object = {"limit": _PAGE, **selectors}
        while page := self.get(path, **query):
            items += page.get("items") or ()
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                break
        return items

    def serves(self, api_version: str, plural: str) -> bool:
        listed = self.get(_root(api_version)) or {}
        return any(each["name"] == plural for each in listed.get("resources") or ())

    def _fetch(self, url: str, headers: dict[str, str]) -> tuple[int, bytes]:
        try:
            response = self._client.call_api("GET", url, headers, _request_timeout=REQUEST_SECONDS)
            return response.status, response.read()  # type: ignore[no-untyped-call]
        except ApiException as error:
            raise UserError(
                f"No TLS connection to {self.server}: {' '.join(str(error.reason).split())}\n"
                "  If the cluster was rebuilt, fetch its credentials again."
            ) from None
        except (HTTPError, OSError) as error:
            raise UserError(
                f"Cannot reach {self.server}: {error.__cause__ or error}\n"
                "  Check that the cluster is running, and that it admits this machine."
            ) from None
        except ValueError:
            # Its text would quote the header.
            raise UserError(
                f"The kubeconfig's token for {self.server} is malformed.\n"
                "  Fetch the cluster's credentials again."
            ) from None

    def _interpret(self, path: str, status: int, content: bytes) -> Object | None:
        if status == 404:
            return None
        if status == 401:
            raise UserError(
                f"{self.server} does not accept the kubeconfig's credentials.\n"
                "  Log in again: on GKE, with `gcloud auth login`."
            )
        try:
            body = json.loads(content)
        except ValueError:
            body = None
        if status == 200 and isinstance(body, dict):
            return body
        said = body.get("message") if isinstance(body, dict) else None
        if status == 403:
            raise Unreadable(
                said or f"Reading {path} is forbidden.", "Run this as someone who may read that."
            )
        raise Unreadable(
            f"{path} answered {status}: {said or 'not a Kubernetes object'}",
            "Check the server's address, or try again.",
        )


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
