from functools import partial

import pytest

from tests.cli.calling import call, tenant_of


@pytest.fixture
def tenant(cluster, namespace):
    """A kubeconfig that reaches only the test's namespace, so `status` sees no other test's apps."""
    return tenant_of(cluster, namespace)


@pytest.fixture
def cli(tenant):
    return partial(call, kubeconfig=tenant)
