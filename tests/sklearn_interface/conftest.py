import pytest
import scipy.linalg  # noqa: F401 (loads the BLAS that is to be limited)
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """On hmmlearn's tiny matrices, more threads only spin."""
    with threadpool_limits(1):
        yield
