"""Runs in a Job: copies the files with the wanted checksums from downloads into a bucket.

Arguments: the bucket, the objects' prefix, the checksums joined by commas, then the downloads.
A download is a file or a tar archive. It uses only the standard library of its image.
"""

import hashlib
import json
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import IO
from urllib.parse import urlencode
from urllib.request import Request, urlopen

# The variables by which Google's own clients find these two.
METADATA = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
STORAGE = os.environ.get("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com")
TIMEOUT = 300


@contextmanager
def on_disk(source: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        yield copy


@contextmanager
def step(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
        sys.exit(f"Could not {what}: {error}")


def files_in(url: str) -> Iterator[IO[bytes]]:
    # Read as a stream, an archive takes quadratic time and much memory on a disk image's zeros.
    with urlopen(url, timeout=TIMEOUT) as response, on_disk(response) as download:
        if ".tar" not in url.rpartition("/")[2]:
            yield download
            return
        with tarfile.open(fileobj=download) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    with on_disk(content) as copy:
                        yield copy


def sha256(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def upload(bucket: str, name: str, content: IO[bytes]) -> None:
    token_url = f"http://{METADATA}/computeMetadata/v1/instance/service-accounts/default/token"
    with urlopen(
        Request(token_url, headers={"Metadata-Flavor": "Google"}), timeout=TIMEOUT
    ) as reply:
        token = json.load(reply)["access_token"]
    size = content.seek(0, os.SEEK_END)
    content.seek(0)
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Length": str(size),
        "Content-Type": "application/octet-stream",
    }
    query = urlencode({"uploadType": "media", "name": name})
    request = Request(f"{STORAGE}/upload/storage/v1/b/{bucket}/o?{query}", content, headers)
    urlopen(request, timeout=TIMEOUT).close()


def main(bucket: str, prefix: str, checksums: str, *urls: str) -> str | None:
    wanted = set(checksums.split(","))
    for url in urls:
        with step(f"read {url}"):
            # By checksum, since the names inside an archive change between releases.
            for file in files_in(url):
                checksum = sha256(file)
                if checksum in wanted:
                    with step(f"upload gs://{bucket}/{prefix}{checksum}"):
                        upload(bucket, prefix + checksum, file)
                    wanted.remove(checksum)
                if not wanted:
                    return None
    return f"No download holds a file with SHA-256 {', '.join(sorted(wanted))}."


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
