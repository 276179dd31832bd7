"""The supervised actors, which do all of Nooklet's work.

Start with `application.py`, which names those that the web and the commands may call, and `messages.py`,
which has what they send each other. An actor writes only the tables that it owns, and imports nothing from
`web` or `cli`.
"""
