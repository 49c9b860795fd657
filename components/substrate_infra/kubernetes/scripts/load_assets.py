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
from typing import IO
from urllib.parse import urlencode
from urllib.request import Request, urlopen

# The variables by which Google's own clients find these two.
METADATA = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
STORAGE = os.environ.get("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com")
TIMEOUT = 300


def files_in(url: str) -> Iterator[IO[bytes]]:
    with urlopen(url, timeout=TIMEOUT) as response:
        if ".tar" not in url.rpartition("/")[2]:
            yield response
            return
        with tarfile.open(fileobj=response, mode="r|*") as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield content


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
        # By checksum and not by name, since the names inside an archive change between releases.
        for source in files_in(url):
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(source, copy)
                copy.seek(0)
                checksum = hashlib.file_digest(copy, "sha256").hexdigest()
                if checksum in wanted:
                    upload(bucket, prefix + checksum, copy)
                    wanted.remove(checksum)
            if not wanted:
                return None
    return f"No download holds a file with SHA-256 {', '.join(sorted(wanted))}."


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
