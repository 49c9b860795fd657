"""Stand-ins for Pulumi's gcp, kubernetes, tls and random plugins, over a cloud kept in memory."""
