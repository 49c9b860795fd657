"""What each upstream release needs, as data, and loading and patching its manifests."""
