import pytest

from hpcval.engine.families.svm.bindings import get_instruction_set, list_instruction_sets


@pytest.fixture(params=list_instruction_sets())
def each_instruction_set(request, monkeypatch):
    monkeypatch.setenv("HPCVAL_ISA", request.param)
    assert get_instruction_set() == request.param
