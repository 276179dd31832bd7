"""The HTTP clients of outside services: indexers, catalogues, media servers, Mylar and Uptime Kuma.

Start with `http`, whose bounded exchange they are built on. An address that a user supplies goes through
`guard`. A client turns a failure into a Fault that holds no secret. It never touches the database, and leaves
quotas and later retries to the actor that calls it.
"""
