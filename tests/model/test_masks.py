import pytest

from gitsync.model.errors import GitsyncError
from gitsync.model.masks import Masks
from gitsync.model.redact import mask, mask_for_any_app, masking, protect_in_app


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("postgres", "postgresql-0 refused postgres", "postgresql-0 refused ***"),
        ("shop-db", "shop-db-7f9c is not ready", "shop-db-7f9c is not ready"),
        ("123456", "pin 123456", "pin ***"),
        ("4711", "pin 4711, port 47110", "pin ***, port 47110"),
        ("true", "true", "true"),
        ("postgresql:hunter2", "postgresql:hunter2@db", "***@db"),
    ],
)
def test_a_secret_is_hidden_except_within_public_text(secret, text, shown):
    masks = Masks()
    masks.add_secret(secret)
    masks.show(["postgresql", "shop-db"], ["id 01234567"])
    assert masks.hide(text) == shown


def test_an_error_that_leaves_an_app_is_masked():
    masks = Masks()
    with pytest.raises(GitsyncError, match=r"^saw \*\*\*$"), masking(masks):
        protect_in_app("canary-of-one-app")
        raise GitsyncError("saw canary-of-one-app")
    assert (mask("canary-of-one-app"), mask_for_any_app("canary-of-one-app")) == ("canary-of-one-app", "***")
