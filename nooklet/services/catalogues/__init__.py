"""The clients of the catalogues, TMDB and TVmaze, which turn their replies into `Title`s.

Start with `tmdb` or `tvmaze`. Both call through `api`, and clean their values with `fields`. Nothing is
stored here: `actors/catalogue` does that.
"""
