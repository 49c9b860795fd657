"""Parsing a manifest into objects."""

import yaml

from substrate_infra.facts.kubernetes import Object


class _Loader(yaml.CSafeLoader):
    """Kubernetes objects are JSON, so a date and a lone `=` are plain strings."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def parse_objects(content: bytes) -> list[Object]:
    """Raises ValueError unless the content is one or more whole Kubernetes objects."""
    try:
        documents = [document for document in yaml.load_all(content, _Loader) if document]
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if not documents:
        raise ValueError("it is empty")
    for number, document in enumerate(documents, start=1):
        match document:
            case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}}:
                pass
            case _:
                raise ValueError(f"document {number} lacks apiVersion, kind or metadata.name")
    return documents
