"""Cloud names for any project and stack name. They are stored data: never change how they form."""

import hashlib
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Names:
    project: str
    stack: str

    @property
    def base(self) -> str:
        """The name of the cluster, network, database instance and repository."""
        return _fit("substrate", self.stack, longest=40)

    def account(self, role: str) -> str:
        # At 28 characters, an account's database user fits in 63 under the longest project id.
        return f"{_fit('ate', self.stack, longest=27 - len(role))}-{role}"

    def account_email(self, role: str) -> str:
        return f"{self.account(role)}@{self.project}.iam.gserviceaccount.com"

    @property
    def bucket(self) -> str:
        # Bucket names are global, and joining two names with a hyphen is ambiguous. Hence the hash.
        readable = re.sub("g[o0]{2}gle", "g", _slug(f"{self.project}-{self.stack}"))[:43].strip("-")
        return f"ate-{readable}-{_hash(f'{self.project}/{self.stack}', 8)}"


def _fit(prefix: str, stack: str, longest: int) -> str:
    """Plain where that loses nothing. Otherwise a hash keeps different stacks apart."""
    plain = f"{prefix}-{stack}"
    if _slug(plain) == plain and len(plain) <= longest:
        return plain
    return f"{_slug(plain)[: longest - 7].rstrip('-')}-{_hash(stack, 6)}"


def _slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")


def _hash(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]
