import pytest


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("dcsim.report.page.write_report", lambda folder: None)
