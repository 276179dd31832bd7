"""The Activity page's data: downloads and requests as people see them, and the live feed of changes.

Start at `views.py`, which builds the replies in `models.py`; `feed.py` pushes them over a websocket. This
package only reads: the actions on downloads are in `web/api/downloads.py`.
"""
