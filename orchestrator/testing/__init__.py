"""The conformance suite for backends. With pytest:

@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("subject", subjects("my_backend"), ids=str)
def test_conforms(subject, check):
    check(subject)
"""

from orchestrator.testing.conformance import CHECKS, Subject, subjects

__all__ = ["CHECKS", "Subject", "subjects"]
