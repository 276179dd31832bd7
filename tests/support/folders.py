from nooklet.runtime.markers import MARKER


def files_in(folder):
    """All but the markers."""
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != MARKER)
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def entries_in(folder):
    """What lies directly in it, but for its marker."""
    return sorted(path for path in folder.iterdir() if path.name != MARKER)
