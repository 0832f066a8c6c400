"""Keep the texts of a corpus in a temporary file, so that memory holds only their metadata."""

import os
import sys
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

from baselines.corpus.loading import CorpusText, TextMetadata

_BUFFER_BYTES = 4096  # Texts are read in random order, so a larger buffer would read mostly unused bytes.


@dataclass(slots=True)
class SpooledCorpusText:
    """A text that is stored as `size` bytes at `offset` in the open file `spool`."""

    metadata: TextMetadata
    spool: IO[bytes]
    offset: int
    size: int

    def read(self) -> str:
        self.spool.seek(self.offset)
        return self.spool.read(self.size).decode(errors="surrogatepass")


def open_spool() -> IO[bytes]:
    """Open a temporary file for `append_text`, which is deleted when it is closed."""
    return TemporaryFile(buffering=_BUFFER_BYTES)


def append_text(spool: IO[bytes], corpus_text: CorpusText) -> SpooledCorpusText:
    """Write `corpus_text` at the end of `spool`, and return a reference that is valid while `spool` is open."""
    text, metadata = corpus_text
    metadata.model, metadata.source = sys.intern(metadata.model), sys.intern(metadata.source)
    offset = spool.seek(0, os.SEEK_END)
    return SpooledCorpusText(metadata, spool, offset, spool.write(text.encode(errors="surrogatepass")))
