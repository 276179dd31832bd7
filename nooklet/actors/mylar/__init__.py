"""The link to Mylar: reports failed comic downloads, and asks for replacements of corrupt comics.

Start with `actor`. `call_states` decides each step of a call, and `queries` reads Mylar's state. A call
that may have reached Mylar is never sent again, unless a person asks for that.
"""
