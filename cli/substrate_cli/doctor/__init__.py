"""Reading a live cluster, and saying what is wrong with it and how to fix that."""
