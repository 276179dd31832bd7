"""The state machine of a request: what it still wants, and what it does next.

Start with `model.RequestPlan`, then `transitions.advance`, which applies an event to it. Everything here is
pure, with no database, network or clock: `actors/requests` supplies those. docs/reference/requests.md has the
rules.
"""
