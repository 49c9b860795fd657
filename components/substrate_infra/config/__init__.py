"""A stack's settings: the models, their checks and the stack file. Imports no Pulumi SDK."""
