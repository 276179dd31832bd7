"""Download cleanup: removes what is proven to be in the library, and quarantines corrupt comics.

Start with `checker`, which only reads. `remover` acts on its findings, and
`actors/janitor/` runs both. No library's file is ever changed. Everything here blocks.
"""
