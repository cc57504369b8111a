"""The files in a catalog folder that are copies of something in its store."""

from pathlib import Path

from quakedetect.outputs.csv import check_name
from quakedetect.runtime.files import remove_partials, replacing
from quakedetect.store.catalog import CatalogStore


def keep_file(store: CatalogStore, folder: Path, name: str, content: bytes | None) -> None:
    """Give a file its content, unless it has it. With None, delete the file if it is ours."""
    path = folder / name
    if content is None:
        if store.outputs.is_ours(name):
            path.unlink(missing_ok=True)
            with store.transaction():
                store.outputs.release([name])
        return
    check_name(store, folder, name)
    with store.transaction():
        store.outputs.claim([name])
    remove_partials(path)
    if not path.exists() or path.read_bytes() != content:
        with replacing(path) as partial:
            partial.write_bytes(content)
