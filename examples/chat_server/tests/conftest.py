import pytest

pytest.register_assert_rewrite("harness")

from harness import Server  # noqa: E402


@pytest.fixture
def server_class():
    return Server


@pytest.fixture
def smollm2(start):
    """Starts the real model, with the weights that give the same tokens in any batch."""
    return lambda *flags: start("--weights", "f32", "--context", 512, *flags)


@pytest.fixture
def toy(start):
    """Starts the model of make_toy_models.py. Its cache takes minutes to fill."""
    return lambda *flags, **options: start(
        "--model", "toy.gguf", "--context", 131072, *flags, **options
    )
