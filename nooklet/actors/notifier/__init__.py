"""The notifier: sends users' notifications through Apprise, and asks media servers to scan new files.

To add a notification event, write a function in `events.py`, and send what it returns where the thing
happens: `tx.send(events.request_ready(...))`. Each event belongs to one of the topics that a user can
subscribe to. To add a topic, edit `topics.py`. Add either to the table in docs/notifications.md, and test it
in tests/actors/test_notifier.py.

For how they are delivered, start with `actor.py`. Other actors never call Apprise or a media server
themselves, and only `process.py`, which runs as a child process, imports Apprise.
"""
