"""The steps of an import, which are the same whoever began it.

| Step | Module | Does |
|---|---|---|
| inspect, identify | `contents` | Reads the download, and tells which film or episodes each video is |
| decide | `deciding` | Judges each video by its facts, and against the file in its place |
| name | `placing` | Works out every move, as a `Plan` |
| publish, retire | `publishing` | Carries the plan out |

`actors/importer/pipeline.py` runs them in order, and indexes the result. Nothing here opens the database,
and only `publishing` and `moves` change a disk.
"""
