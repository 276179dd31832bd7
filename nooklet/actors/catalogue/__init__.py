"""The catalogue of films and series: searching TMDB and TVmaze, and storing their titles and posters.

Start with `owner.Catalogue`. It has no mailbox and no timer, and calls out only when someone asks for
something. The HTTP clients are in `services/catalogues`. Nothing here changes a request, a holding or a
library's file.
"""
