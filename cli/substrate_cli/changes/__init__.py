"""`plan --against`: what an edit changes, and what each change does to a running stack."""
