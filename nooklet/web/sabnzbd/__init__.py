"""The SABnzbd API, through which Sonarr, Radarr and Mylar use Nooklet as their download client.

Start at `routes.py`, which maps each `mode` to its function. This package only translates: it changes a
download through `DownloadQueue`, never by writing its row. Its replies keep SABnzbd's names and formats,
because clients parse them strictly.
"""
