import json
from pathlib import Path

import pytest

from scorer.errors import InputError
from scorer.io.transaction import complete_transaction, has_pending_transaction, open_transaction

JOURNAL = Path(".scorer/transaction/journal.json")


def write_journal(**journal):
    JOURNAL.parent.mkdir(parents=True)
    JOURNAL.write_text(json.dumps(journal))


def test_nothing_is_visible_before_the_commit():
    Path("old").write_text("old")
    with open_transaction(Path()) as transaction:
        transaction.write(Path("new/file"), "new")
        transaction.append(Path("log"), b"1\n")
        transaction.delete(Path("old"))
        assert [path.name for path in Path().glob("[!.]*")] == ["old"]
        transaction.commit()
    assert {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()} == {
        "new/file": "new",
        "log": "1\n",
    }


@pytest.mark.parametrize(
    ("tail", "expected"), [("", "abc"), ("a", "abc"), ("abc", "abc"), ("xyz", "xyzabc"), ("abcxyz", "abcxyz")]
)
def test_interrupted_append_is_applied_once(tail, expected):
    Path("log").write_text("12" + tail)
    write_journal(appends={"log": [2, "YWJj"]})
    complete_transaction(Path())
    assert Path("log").read_text() == "12" + expected and not has_pending_transaction(Path())


@pytest.mark.parametrize("target", ["../outside", ".git/hooks/pre-commit"])
def test_journal_cannot_write_outside_the_competition(target):
    write_journal(appends={target: [0, "YWJj"]})
    with pytest.raises(InputError, match="is not a file of"):
        complete_transaction(Path())
    assert not Path(target).exists()
