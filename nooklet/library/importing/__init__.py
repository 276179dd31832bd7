"""The steps of an import, which are the same whoever began it.

| Step | Where | Does |
|---|---|---|
| inspect | `identification.inspect` | Lists the download's files |
| identify | `identification.identify` | Tells which film or episodes each video is, with `matching` |
| decide | `decisions.decide` | Checks each video's contents, and compares it with the library's file |
| name | `plans.plan_import` | Works out every move, as an `ImportPlan` |
| publish | `plans.publish` | Moves the new files into the library |
| retire | `plans.retire` | Moves the replaced files into quarantine |

Start with `identification`, which has the inputs. `actors/importer/` runs the steps in order, and indexes
the result. `preview` runs the content checks before a download, on what an inspection found.
Nothing here opens the database, and only the publish and retire steps change a disk.
"""
