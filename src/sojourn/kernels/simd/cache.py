"""The store of compiled kernels, which never hands back code for another signature or another source.

Numba's own store keeps an index beside the data files and trusts it. After a failed write, or a race between
two processes, the index can point at the wrong machine code. Here there is no index: each file begins with a
digest of its key and its code together, so a file that is stale, cut short or misplaced is only a miss.
"""

import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize

_DIGEST_BYTES = hashlib.sha256().digest_size


def _source_digest() -> bytes:
    """Of every kernel's source, since a kernel's machine code includes that of the kernels it calls."""
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


_SOURCE_DIGEST = _source_digest()


class _CheckedFiles:
    """One file for each compiled version of a kernel. In place of Numba's `IndexDataCacheFile`."""

    def __init__(self, folder: str, stem: str) -> None:
        self.folder, self.stem = Path(folder), stem

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return pickle.loads(code) if digest == self._digest(key, code) else None

    def save(self, key: Any, compiled: Any) -> None:
        code = serialize.dumps(compiled)
        self._path(key).write_bytes(self._digest(key, code) + code)

    def _path(self, key: Any) -> Path:
        return self.folder / f"{self.stem}.{hashlib.sha256(_spelt(key)).hexdigest()[:16]}.nbc"

    @staticmethod
    def _digest(key: Any, code: bytes) -> bytes:
        return hashlib.sha256(_SOURCE_DIGEST + _spelt(key) + code).digest()


def _spelt(key: Any) -> bytes:
    """Numba's key (argument types, processor, bytecode) as text that is the same in every process."""
    signature, processor, bytecode = key
    types = getattr(signature, "args", signature)
    return repr(([str(kind) for kind in types], processor, bytecode)).encode()


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, in the folder that Numba chooses, with checked files."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Unlike Numba's, this does not first load the compiler, which is a third of a command's start-up.

        Kernels use none of Numba's runtime, so their machine code needs nothing that the compiler sets up.
        """
        return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run its compilation, and no more
            super().save_overload(signature, compiled)
