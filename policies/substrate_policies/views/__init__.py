"""What resources mean together: node pools, pods, grants and the install. No verdicts."""
