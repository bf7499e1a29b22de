import pytest

import hedgerow as hr


@pytest.fixture
def report(tmp_path):
    def written(model, *table, **options):
        hr.write_report(model, tmp_path / "page.html", *table, **options)
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return written
