"""The record of a folder's adapted model."""

import msgspec


class Adapted(msgspec.Struct, frozen=True):
    """It holds for as long as the folder's own model is the one that it began from."""

    start_digest: str
    model_file: bytes
