"""Most files in tests/fixtures are gzipped to keep them small. Tests read them as their tools wrote them."""

import gzip


def unpacked_names(folder):
    """Returns the names that `unpack` gives the files, relative to the folder."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return sorted(str(path.relative_to(folder)).removesuffix(".gz") for path in files)


def unpack(folder, target):
    """Copies the folder into `target`, with each `.gz` file unpacked, and returns `target`."""
    for path in folder.rglob("*"):
        if not path.is_file():
            continue
        data = path.read_bytes()
        copy = target / path.relative_to(folder)
        if path.suffix == ".gz":
            data = gzip.decompress(data)
            copy = copy.with_suffix("")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)
    return target
