"""LangChain's suite, whose cases share one sandbox."""

import pytest
from e2b import Sandbox
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with Sandbox.create(timeout=3600) as sandbox:
            yield E2BSandbox(sandbox=sandbox)
