import pytest


@pytest.fixture(autouse=True)
def seeded_and_serial():
    """PyTorch's threads spin while they wait, which makes small tests crawl on busy cores."""
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
