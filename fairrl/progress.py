"""A progress bar that appears only when the work is slow."""

from tqdm import tqdm


def progress(label: str, total: int | None = None, unit: str = " rounds") -> tqdm:
    """Use in a `with` block, and call `update`. Setting TQDM_DISABLE=1 turns it off."""
    return tqdm(desc=label, total=total, unit=unit, delay=3)
