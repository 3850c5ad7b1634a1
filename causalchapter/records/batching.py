"""Groups items of uneven sizes into batches of bounded total size."""

from collections.abc import Callable, Iterable, Iterator


def batch_by_size[T](items: Iterable[T], get_size: Callable[[T], int], max_size: int) -> Iterator[list[T]]:
    """Yields consecutive items whose sizes sum to at most `max_size`. A larger item forms a batch by itself."""
    batch: list[T] = []
    batch_size = 0
    for item in items:
        item_size = get_size(item)
        if batch and batch_size + item_size > max_size:
            yield batch
            batch = []
            batch_size = 0
        batch.append(item)
        batch_size += item_size
    if batch:
        yield batch
