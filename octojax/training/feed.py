"""Brings this host's rows of each batch onto its devices, ahead of the step that needs them."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

from jax.sharding import Mesh

from octojax.nn.text_encoder import FrozenEncoder
from octojax.sharding.mesh import place_rows
from octojax.types import Batch


class Feed:
    def __init__(self, mesh: Mesh, text_encoder: FrozenEncoder | None) -> None:
        self._mesh, self._text_encoder = mesh, text_encoder
        self._thread = ThreadPoolExecutor(1, "octojax-feed")
        self.waited = 0.0
        """Seconds that the caller has spent waiting for batches."""

    def __call__(self, batches: Iterator[Batch], size: int) -> Generator[Batch]:
        """Global batches of `size` rows, from this host's parts of them."""

        def fetch() -> Batch | None:
            if (batch := next(batches, None)) is not None and self._text_encoder:
                batch = batch._replace(task=self._text_encoder(batch.task))
            return place_rows(batch, self._mesh, size)

        coming = self._thread.submit(fetch)
        try:
            while True:
                asked, batch = time.perf_counter(), coming.result()
                self.waited += time.perf_counter() - asked
                if batch is None:
                    return
                coming = self._thread.submit(fetch)
                yield batch
        finally:
            coming.exception()  # `batches` can't be closed while it is running

    def close(self) -> None:
        self._thread.shutdown()
