"""The files that microVM workers of Substrate 1.0 boot from, for amd64."""

SANDBOX_CONFIG = "microvm"
VERSION = "v2"
OBJECT_PREFIX = "microvm-assets/amd64/"

# Workers find an asset by its checksum and verify it, so these pin the downloads too.
ASSETS = {
    "cloud-hypervisor": "448af3d4e59b22c2987f7df94c213ad40fb53a10d437e42b5ee6c4fce7c29ecc",
    "virtiofsd": "15b2e72a78cc08a9bd8a6943e89fb69c88cb3cbeb63069efceade835342ac7d4",
    "kata-kernel": "f87d8359035cb7557b16a319e6431ea09b183e62268aef436bf8dc6530d786b6",
    "kata-image": "6770db2cca5710593f27c9ac5e1d9d7aab836422695a5e5c4807496a92a0f24d",
}

DOWNLOADS = (
    "https://github.com/cloud-hypervisor/cloud-hypervisor/releases/download/v53.0/"
    "cloud-hypervisor-static",
    "https://github.com/kata-containers/kata-containers/releases/download/4.3.1/"
    "kata-static-4.3.1-amd64.tar.zst",
)
