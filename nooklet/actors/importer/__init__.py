"""The importer, which moves completed downloads into the library and restores replaced files.

Start with `actor`, which inspects and identifies a download. `pipeline` runs the remaining steps (decide,
name, publish, retire, index), also for `restores`, and `records` stores plans and reviews. The steps
themselves are in `library/importing/`. No file moves before the plan is stored, and a download's state is
left to the queue.
"""
