"""Random settings and sequences of actions, compared with `ReferenceModel`.

Each sequence runs in two competitions that differ only in their hidden labels. The standings must be the model's, and
the two must select the same finals and, until the reveal, publish the same bytes. PROPERTY_EXAMPLES sets the number
of sequences.
"""

import json
import os
import random
import re
import shutil
import signal
import sys
from contextlib import chdir, nullcontext
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
import tomlkit

from scorer.competition.commands import admin, teams
from scorer.competition.commands.correct import correct_gold
from scorer.competition.commands.submit import submit_predictions
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.eligibility import evaluate_team
from scorer.competition.service import CompetitionService, SubmitPolicy
from scorer.competition.submissions.storage import SubmissionMetadata, write_run
from scorer.competition.submissions.uploads import validate_upload
from scorer.competition.tokens import TokenStore
from scorer.errors import InputError
from scorer.io.records import encode_rows
from scorer.io.sources import Source
from tests.scorer.competition.competition_fixtures import (
    SECRET_DIRECTORY,
    SUBMISSION_FILE,
    generate_text,
    get_secret_path,
    read_published_rows,
)
from tests.scorer.competition.reference_model import ModelRun, ModelTeam, ReferenceModel
from tests.support import scorer, write_jsonl

START, CLOSES = datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 3, tzinfo=UTC)
# The last two differ from the first two only in an emoji or a vowel sign, and are never on the roster.
TEAM_NAMES = ["Team 🦉", "करण", "owls", "Team 🐍", "किरण"]
TRAINING_ROWS = [{"text": generate_text(("train", index), 8), "label": index % 2} for index in range(4)]
PHASE_SETTINGS = {
    "opens": [None, None, START + timedelta(hours=2)],
    "closes": [None, CLOSES, CLOSES + timedelta(days=1), datetime(2999, 1, 1, tzinfo=UTC)],
    "daily_cap": [None, None, 1, 2],
    "total_cap": [None, None, 2, 4],
    "late_submissions": [False, True],
    "finals": [1, 2],
    "public_share": [0.5, 0.5, 1.0],
}
TIMES = [START + timedelta(hours=hours) for hours in (1, 3, 4, 14, 16, 30, 31, 48, 60)]

# Each is a method of `CompetitionMachine`, with its relative frequency.
ACTIONS = {
    "upload": 5,
    "submit_at_stated_time": 2,
    "import_submissions": 2,
    "copy_backdated_run": 2,
    "upload_part_of_the_rows": 1,
    "submit_under_an_unlisted_name": 2,
    "correct": 1,
    "upload_to_a_second_clone_during_a_correction": 1,
    "make_a_deleted_training_row_gold": 1,
    "change_setting": 3,
    "extend": 1,
    "withdraw_or_restore": 2,
    "rename_or_disqualify": 2,
    "merge": 1,
    "select_finals": 2,
}
STEP_COUNT = 20


def expect(is_accepted):
    return nullcontext() if is_accepted else pytest.raises(InputError)


def run_until_killed(action, step_count):
    """Run `action` in a child process that gets SIGKILL just before its rename or append number `step_count`."""
    if pid := os.fork():
        os.waitpid(pid, 0)
        return
    steps = count(1)

    def kill_at_step(event, arguments):
        is_step = event == "os.rename" or (event == "open" and "a" in (arguments[1] or ""))
        if is_step and next(steps) == step_count:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(kill_at_step)
        action()
    finally:
        os._exit(0)


def read_visible_output(service, team_names):
    """Return all that a team can see. Ciphertext is random, so only its size is compared, and clock times are not."""
    output = {"leaderboard": json.dumps(asdict(service.get_leaderboard()))}
    output |= {f"view of {name}": json.dumps(asdict(service.get_team_view(name))) for name in team_names}
    for path in filter(Path.is_file, Path().glob("[!.]*/**/*", case_sensitive=True)):
        output[str(path)] = str(path.stat().st_size) if path.suffix == ".sealed" else path.read_text("latin-1")
    output["log"] = Path("history.jsonl").read_text()
    varying = rf'{datetime.now(UTC).year}-\d\d-\d\d[T ][\d:.+Z]+|(?<=\.sealed","digest":")\w+|(?<=\.sealed": ")\w+'
    return {name: re.sub(varying, "", content) for name, content in output.items()}


class CompetitionMachine:
    """Applies each action to the model and to both competitions."""

    def __init__(self, template, seed):
        self.rng = rng = random.Random(seed)
        self.roots = [shutil.copytree(template, Path.cwd() / name / "competition") for name in "ab"]
        phase = {name: rng.choice(values) for name, values in PHASE_SETTINGS.items()}
        # Six seeds cover these settings.
        phase |= {"counts": ["finals", "best", "last"][seed % 3], "feedback": seed % 2 == 0, "sealed": seed % 5 < 3}
        has_roster, timezone = seed % 4 == 1, rng.choice(["UTC", "Asia/Tokyo"])
        model_teams = [ModelTeam(name, index < 3 or not has_roster) for index, name in enumerate(TEAM_NAMES)]
        labels = {generate_text(index, 8): rng.randrange(2) for index in range(16)}
        self.model = ReferenceModel(phase, timezone, labels, set(), model_teams)
        self.serial_numbers, self.id_versions, self.has_simple_history = count(100), [], True
        for is_flipped in self.iter_competitions():
            config = tomlkit.parse(Path("competition.toml").read_text()).unwrap() | {"timezone": timezone}
            test_phase = {name: value for name, value in phase.items() if value is not None}
            config["phase"] = [{"name": "test", **test_phase}, {"name": "dev", "sealed": True}]
            config["roster"] = {name: [] for name in TEAM_NAMES[:3] if has_roster}
            Path("competition.toml").write_text(tomlkit.dumps(config))
            write_jsonl(get_secret_path("train"), TRAINING_ROWS)
            write_jsonl(get_secret_path("dev"), [{"text": generate_text(("dev", n), 8), "label": n} for n in (0, 1)])
            self.write_gold(is_flipped)
            scorer("init", "--gold", SECRET_DIRECTORY)
            get_secret_path("train").unlink()
            TokenStore(Path()).issue(["idle"], str)
            self.read_published_data()
        # These stay open throughout, as a server's does.
        self.services = {root: CompetitionService(root / "submissions") for root in self.roots}
        for _ in range(5):
            self.upload()

    def iter_competitions(self):
        """Enter each competition's directory, and yield whether its hidden labels are flipped."""
        for is_flipped, root in enumerate(self.roots):
            with chdir(root):
                yield bool(is_flipped)

    def run_in_both(self, action, *, is_accepted=True, kill_at=None):
        """With `kill_at`, a killed attempt comes first, and must have had its whole effect or none."""
        for _ in self.iter_competitions():
            service = self.services[Path.cwd()]
            if kill_at:
                before = self.get_history()
                run_until_killed(lambda: action(CompetitionService(Path("submissions"))), kill_at)
                after_kill = self.get_history()
            with expect(is_accepted):
                action(service)
            assert not kill_at or after_kill in (before, self.get_history())

    @staticmethod
    def get_history():
        leaderboard = CompetitionService(Path("submissions")).get_leaderboard(reveal=True)
        runs = [(run.run, run.time, run.score) for row in leaderboard.boards[0].standings for run in row.history]
        return runs, [item.run for item in leaderboard.invalid], len(leaderboard.notices)

    def write_gold(self, is_flipped, extra_rows=()):
        visible = self.model.public_rows if self.model.settings["feedback"] else ()
        labels = self.model.labels.items()
        rows = [{"text": text, "label": label ^ (is_flipped and text not in visible)} for text, label in labels]
        write_jsonl(get_secret_path("test"), [*rows, *extra_rows])

    def read_published_data(self):
        """The key samples the public rows, so the model takes them from the product."""
        competition, ids = Competition(Path()), {row["text"]: row["id"] for row in read_published_rows("test")}
        track = competition.get_track("a-mono")
        gold_ids = competition.get_gold(track, "test").ids
        mask = competition.get_public_mask(track, competition.config.phases[0]) or [True] * len(ids)
        is_public = dict(zip(gold_ids, mask, strict=True))
        assert ids.keys() == self.model.labels.keys()
        self.model.public_rows = {text for text in ids if is_public[ids[text]]}
        self.id_versions += [ids] * (ids not in self.id_versions)

    def create_run(self, rng, time, *, is_time_stated=False, may_be_outdated=False):
        """Return a model run, and a function that validates its upload for a service."""
        ids = rng.choice(self.id_versions) if may_be_outdated and rng.random() < 0.4 else self.id_versions[-1]
        answers = {text: rng.randrange(2) for text in sorted(ids)}
        while any(
            all(answers.get(text) == run.answers.get(text) for text in self.model.labels) for run in self.model.runs
        ):
            answers = {text: rng.randrange(2) for text in sorted(ids)}
        team = rng.choice(self.model.teams[:2] + self.model.teams)
        # Reveals and corrections happen now, so they follow every stated time.
        is_after_reveal = self.model.is_revealed and not is_time_stated
        run = ModelRun(team, f"run {next(self.serial_numbers)}", answers, time, is_time_stated, is_after_reveal)
        content = encode_rows({"id": ids[text], "label": label} for text, label in answers.items())
        self.sources, self.metadata = (
            [Source.from_bytes(SUBMISSION_FILE, content)],
            SubmissionMetadata(description=run.description),
        )
        sources, metadata = self.sources, self.metadata
        return run, lambda service: validate_upload(
            service.competition, sources, metadata, time=time, is_time_stated=is_time_stated
        )

    def can_store(self, run):
        is_current = run.is_time_stated or self.model.labels.keys() <= run.answers.keys()
        return is_current and run.team.is_listed and not run.team.is_disqualified

    def find_run_name(self, run):
        for path in self.roots[0].glob("submissions/*/*/entry.json"):
            if json.loads(path.read_text())["description"] == run.description:
                outcomes = evaluate_team(self.services[self.roots[0]].get_snapshot(), run.team.name).outcomes
                (record,) = [o.record for o in outcomes if o.record and path.parent.match(Path(o.path).parent)]
                return record.run
        raise LookupError(run.description)

    def upload(self):
        """The server's clock jumps to any of `TIMES`."""
        rng = self.rng
        run, validate = self.create_run(rng, rng.choice(TIMES), may_be_outdated=True)
        is_accepted = self.can_store(run) and self.model.try_to_admit(run)
        self.run_in_both(
            lambda service: service.submit(run.team.name, validate(service), policy=SubmitPolicy.UPLOAD),
            is_accepted=is_accepted,
            kill_at=rng.choice([None] * 5 + [rng.randint(3, 9)]),
        )
        self.model.runs += [run] * is_accepted

    def submit_at_stated_time(self):
        rng = self.rng
        run, _ = self.create_run(rng, rng.choice(TIMES), is_time_stated=True, may_be_outdated=True)
        is_accepted = self.can_store(run) and self.model.try_to_admit(run)
        arguments = Path("submissions"), run.team.name, self.sources, self.metadata
        self.run_in_both(lambda _: submit_predictions(*arguments, time=run.time), is_accepted=is_accepted)
        self.model.runs += [run] * is_accepted

    def submit_under_an_unlisted_name(self):
        self.create_run(self.rng, START)
        for team in self.model.teams:
            if not team.is_listed:
                with pytest.raises(InputError, match="not on the roster"):
                    submit_predictions(self.roots[0] / "submissions", team.name, self.sources, self.metadata)

    def import_submissions(self):
        rng = self.rng
        is_stated, items = rng.random() < 0.7, []
        for _ in range(2):
            run, validate = self.create_run(rng, rng.choice(TIMES), is_time_stated=is_stated, may_be_outdated=is_stated)
            items.append((run.team.name, validate))
            if self.can_store(run):
                self.model.try_to_admit(run)
                self.model.runs.append(run)
        self.run_in_both(
            lambda service: service.import_submissions([(team, validate(service)) for team, validate in items]),
            kill_at=rng.choice([None, rng.randint(4, 14)]),
        )

    def copy_backdated_run(self):
        """An encrypted run may also be another author's."""
        rng = self.rng
        run, validate = self.create_run(rng, START)
        is_stolen = self.model.settings["sealed"] and rng.random() < 0.5

        def copy_run(service):
            config, author = service.competition.config, "newcomer" if is_stolen else run.team.name
            files = validate(service).build_run_files(author, config.phases[0], config.public_key)
            write_run(Path("submissions", run.team.name, run.description), files)
            invalid = service.get_leaderboard().invalid
            if is_stolen and run.team.is_listed and not run.team.is_disqualified:
                assert any(item.run == run.description and "newcomer" in item.reason for item in invalid)

        self.run_in_both(copy_run)
        run.time = datetime.now(UTC)
        if run.team.is_listed and not is_stolen:
            self.model.try_to_admit(run)
            self.model.runs.append(run)
        else:  # It never counts, but later uploads follow it, and so follow its time.
            self.model.runs.append(ModelRun(ModelTeam("", is_disqualified=True), "", {}, run.time))

    def upload_part_of_the_rows(self):
        ids = self.rng.sample(sorted(self.id_versions[-1].values()), 2)
        sources = [Source.from_bytes(SUBMISSION_FILE, encode_rows({"id": row_id, "label": 0} for row_id in ids))]
        with pytest.raises(InputError, match="ids missing") as caught:
            validate_upload(self.services[self.roots[0]].competition, sources)
        assert "not in the" not in str(caught.value)

    def correct(self):
        self.apply_correction()
        for _ in range(3):
            self.upload()

    def apply_correction(self):
        rng, labels = self.rng, self.model.labels
        original_rows = sorted(self.model.original_rows & labels.keys())
        change, text = rng.choice(["fix", "add", "add", "drop"]), rng.choice(original_rows)
        if change == "drop" and len(original_rows) > 12:
            del labels[text]
        elif change == "fix":
            labels[text] ^= 1
        else:
            labels |= {generate_text(next(self.serial_numbers), 8): rng.randrange(2) for _ in range(4)}
        kill_at = rng.choice([None, rng.randint(4, 14)])
        for is_flipped in self.iter_competitions():
            self.write_gold(is_flipped)
            if kill_at:
                run_until_killed(
                    lambda: correct_gold(CompetitionService(Path("submissions")), SECRET_DIRECTORY), kill_at
                )
            correct_gold(CompetitionService(Path("submissions")), SECRET_DIRECTORY)
            self.read_published_data()

    def upload_to_a_second_clone_during_a_correction(self):
        rng = self.rng
        run, validate = self.create_run(rng, datetime.now(UTC) + timedelta(seconds=30))
        if not (self.can_store(run) and self.model.try_to_admit(run)):
            return
        new_lines = []
        for _ in self.iter_competitions():
            shutil.rmtree("../clone", ignore_errors=True)
            clone = CompetitionService(shutil.copytree(".", Path("../clone")) / "submissions")
            clone.submit(run.team.name, validate(clone))
            new_lines.append(Path("../clone/history.jsonl").read_text().removeprefix(Path("history.jsonl").read_text()))
        self.apply_correction()
        for is_flipped in self.iter_competitions():
            shutil.copytree("../clone/submissions", "submissions", dirs_exist_ok=True)
            Path("history.jsonl").write_text(Path("history.jsonl").read_text() + new_lines[is_flipped])
        self.model.runs.append(run)

    def make_a_deleted_training_row_gold(self):
        for is_flipped in self.iter_competitions():
            Path("data/subtaskA_train_monolingual.jsonl").unlink(missing_ok=True)
            self.write_gold(is_flipped, TRAINING_ROWS[:1])
            with pytest.raises(InputError, match="published"):
                correct_gold(self.services[Path.cwd()], SECRET_DIRECTORY)

    def change_setting(self):
        rng = self.rng
        name = rng.choice([*admin.EDITABLE_SETTINGS, "daily_cap", "total_cap"])
        value = self.model.settings[name] = rng.choice(PHASE_SETTINGS[name])
        self.run_in_both(lambda service: admin.change_phase(service, "test", {name: value}))
        self.reconsider()

    def reconsider(self):
        self.model.reconsider()
        self.has_simple_history = False

    def choose_run(self, rng):
        return rng.choice([run for run in self.model.runs if run.description])

    def is_applicable(self, action):
        if action == "select_finals":
            return self.model.settings["counts"] == "finals" and self.model.list_counting_runs()
        needs_run = action in ("extend", "withdraw_or_restore", "rename_or_disqualify", "merge")
        has_run = any(run.description for run in self.model.runs)
        return (has_run or not needs_run) and (action != "merge" or self.has_simple_history)

    def extend(self):
        rng = self.rng
        team, until, closes = self.choose_run(rng).team, rng.choice(TIMES[-3:]), self.model.settings["closes"]
        if not team.is_disqualified:
            is_accepted = bool(closes and until >= closes)
            self.run_in_both(
                lambda service: admin.extend_deadline(service, team.name, until, "test"), is_accepted=is_accepted
            )
            team.extension = until if is_accepted else team.extension
            self.reconsider()

    def withdraw_or_restore(self):
        rng = self.rng
        run = self.choose_run(rng)
        arguments, run.is_withdrawn = (run.team.name, self.find_run_name(run)), not run.is_withdrawn
        run.is_refunded = run.is_withdrawn and rng.random() < 0.5
        if run.is_withdrawn:
            self.run_in_both(lambda service: admin.withdraw_run(service, *arguments, refund=run.is_refunded))
        else:
            self.run_in_both(lambda service: admin.restore_run(service, *arguments))
        self.reconsider()

    def rename_or_disqualify(self):
        rng = self.rng
        team, new_name = self.choose_run(rng).team, rng.choice(["idle", f"team {next(self.serial_numbers)}", None])
        if new_name:
            self.run_in_both(
                lambda service: teams.rename_team(service, team.name, new_name), is_accepted=new_name != "idle"
            )
            team.name = team.name if new_name == "idle" else new_name
        else:
            decide = teams.reinstate_team if team.is_disqualified else teams.disqualify_team
            self.run_in_both(lambda service: decide(service, team.name))
            team.is_disqualified = not team.is_disqualified

    def merge(self):
        rng, model = self.rng, self.model
        team, target = pair = self.choose_run(rng).team, self.choose_run(rng).team
        runs = [run for run in model.runs if run.team in pair]
        if team is target or team.is_disqualified or target.is_disqualified or not all(run.is_admitted for run in runs):
            return
        is_accepted = all(
            model.count_usage(pair, run, daily=daily) <= limit
            for run in runs
            for daily, limit in model.list_limits(run)
        )
        self.run_in_both(lambda service: teams.merge_teams(service, team.name, target.name), is_accepted=is_accepted)
        if is_accepted:
            model.teams.remove(team)
            for run in runs:
                run.team = target

    def select_finals(self):
        rng = self.rng
        run, time = rng.choice(self.model.list_counting_runs()), rng.choice(TIMES)
        is_accepted = self.model.is_in_time(ModelRun(run.team, "", {}, time, is_after_reveal=self.model.is_revealed))
        names = [self.find_run_name(run)]
        self.run_in_both(
            lambda service: service.select_finals(run.team.name, "test", names, time=time), is_accepted=is_accepted
        )
        run.team.selected = [run] if is_accepted else run.team.selected

    def reveal(self):
        self.run_in_both(lambda service: admin.reveal_phase(service, "test"))
        self.model.is_revealed = True
        for _ in range(2):
            self.upload()

    def check_standings(self):
        model, service = self.model, self.services[self.roots[0]]
        current, preview = (
            service.get_leaderboard().boards[0],
            CompetitionService(self.roots[0] / "submissions").get_leaderboard(reveal=True).boards[0],
        )

        def summarize(standings):
            return [(row.team, row.description, row.score) for row in standings if row.score is not None]

        assert summarize(preview.standings) == model.get_standings(final=True)
        assert summarize(preview.late_standings) == model.get_standings(final=True, late=True)
        is_visible = model.is_revealed or model.settings["feedback"]
        assert summarize(current.standings) == (model.get_standings(final=model.is_revealed) if is_visible else [])
        history = {run.description: run for row in current.standings for run in row.history}
        assert history.keys() == {run.description for run in model.list_counting_runs()}
        candidates = [run for team in model.teams for run in model.list_candidates(team, model.get_board_rows())]
        assert {name for name, run in history.items() if run.final or run.counted} == {
            run.description for run in candidates
        }

    def check_non_interference(self):
        outputs, finals = [], []
        for _ in self.iter_competitions():
            service = self.services[Path.cwd()]
            outputs.append(
                self.model.is_revealed or read_visible_output(service, [team.name for team in self.model.teams])
            )
            runs = [run for row in service.get_leaderboard(reveal=True).boards[0].standings for run in row.history]
            finals.append({run.description for run in runs if run.final or run.counted})
        assert outputs[0] == outputs[1] and finals[0] == finals[1]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A competition with no gold, and the directory that has its key."""
    directory = tmp_path_factory.mktemp("template")
    fixed_key = patch("nacl.public.PrivateKey.generate", return_value=bytes(range(32)))  # So that a seed repeats.
    with patch.dict(os.environ, XDG_CONFIG_HOME=str(directory)), fixed_key:
        scorer("init", directory / "competition", "--subtask", "a-mono")
    shutil.rmtree(directory / "competition/.github/toolkit/scorer")
    return directory


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills forked processes")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("PROPERTY_EXAMPLES", 6))))
def test_standings_match_the_model_and_hidden_labels_do_not_interfere(template, seed, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(template))
    machine = CompetitionMachine(template / "competition", seed)
    for step in range(STEP_COUNT):
        actions = list(filter(machine.is_applicable, ACTIONS))
        (action,) = ["reveal"] if step == 15 else machine.rng.choices(actions, list(map(ACTIONS.get, actions)))
        print(step, action)
        getattr(machine, action)()
        machine.check_standings()
        machine.check_non_interference()
