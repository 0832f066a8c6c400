"""The one entry point for reading and changing a competition. It holds the thread and file locks."""

import os
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from scorer.competition import teams
from scorer.competition.dataset import Competition
from scorer.competition.evaluation.eligibility import evaluate_team, resolve_selection
from scorer.competition.evaluation.snapshot import CompetitionSnapshot
from scorer.competition.events import Event, FinalsSelected, SubmissionRejected
from scorer.competition.leaderboard.builder import build_leaderboard, build_team_view
from scorer.competition.leaderboard.schema import Leaderboard, TeamView
from scorer.competition.repository import AccessMode, CompetitionRepository
from scorer.competition.staging import StagingArea, SubmitPolicy, SubmitResult, prepare_upload
from scorer.competition.state import CompetitionState, Selection
from scorer.competition.submissions.storage import check_directory_name, write_run
from scorer.competition.submissions.uploads import ValidatedUpload
from scorer.errors import CompetitionConfigError, InputError, SubmissionError
from scorer.io.atomic import write_file
from scorer.io.transaction import FileTransaction, complete_transaction, has_pending_transaction, open_transaction

__all__ = ["LOCAL_DIRECTORY", "AccessMode", "CompetitionService", "SubmitPolicy", "SubmitResult"]

LOCAL_DIRECTORY = ".scorer"


class CompetitionService:
    """One competition. Threads may share an instance, and processes may each have their own.

        service = CompetitionService(Path("submissions"))
        service.submit("night-owls", validate_upload(service.competition, list_sources("subtask_b.jsonl")))
        print(service.get_leaderboard().boards[0].standings)

    Every call first picks up changes on disk. It raises `CompetitionConfigError` for a problem that only the
    organiser can fix, and another `InputError` for an invalid request. `gold_directory` overrides the configured one.
    """

    def __init__(
        self, submissions_directory: Path, gold_directory: Path | None = None, mode: AccessMode = AccessMode.ORGANISER
    ) -> None:
        self.submissions_directory, self._mode = submissions_directory, mode
        self._repository = CompetitionRepository(submissions_directory.resolve(), gold_directory, mode)
        self._thread_lock = threading.RLock()
        self._file_lock = FileLock(self._repository.root / LOCAL_DIRECTORY / "lock", thread_local=False)

    @property
    def competition(self) -> Competition:
        """A new object whenever the configuration, the gold or the ids have changed. It reads no submission."""
        with self._thread_lock:
            if self._mode is AccessMode.ORGANISER and has_pending_transaction(self._repository.root):
                with self._lock_files():
                    pass
            self._repository.refresh_competition()
            return self._repository.competition

    @property
    def warnings(self) -> list[str]:
        """Messages for the organiser only."""
        return list(dict.fromkeys(self._repository.warnings))

    @property
    def orphan_files(self) -> list[str]:
        """The files in the submissions directory that are in no team's directory."""
        return list(self._repository.orphan_files)

    def get_version(self) -> Hashable:
        """Return a value that changes whenever the leaderboard may have changed."""
        with self._refresh() as repository:
            now = datetime.now(UTC)
            return repository.version, tuple(phase.has_opened(now) for phase in repository.competition.config.phases)

    def get_state(self) -> CompetitionState:
        """Return the state of the event log. Unlike a snapshot, it needs no gold and scans no directory."""
        with self._refresh(scan_directories=False) as repository:
            return repository.state

    def get_snapshot(self, *, reveal: bool = False) -> CompetitionSnapshot:
        """With `reveal`, every phase is scored as if it were revealed. That is not recorded."""
        with self._refresh() as repository:
            return repository.get_snapshot(reveal=reveal)

    def get_leaderboard(self, *, reveal: bool = False) -> Leaderboard:
        if not self.submissions_directory.is_dir() and not self.competition.has_config:
            raise InputError(f"{self.submissions_directory} is not a directory")
        return build_leaderboard(self.get_snapshot(reveal=reveal), self.orphan_files)

    def get_team_view(self, name: str, now: datetime | None = None) -> TeamView:
        return build_team_view(self.get_snapshot(), name, now or datetime.now(UTC))

    def list_roster_teams(self) -> list[str]:
        return teams.list_roster_teams(self.competition.config, self.get_state())

    def get_team_status(self, name: str) -> tuple[str, teams.TeamStatus]:
        """Return the current name and the status of the team that has or had `name`."""
        state = self.get_state()
        return state.get_current_name(name), teams.get_team_status(self.competition.config, state, name)

    def check_team(self, name: str) -> str:
        """Return the team's current name, or raise `SubmissionError` if it may not submit."""
        config, state = self.competition.config, self.get_state()
        team = state.get_current_name(name)
        check_directory_name(team)
        teams.check_spelling(team, state.teams.keys() | state.renames.keys() | config.roster.keys())
        teams.check_team(config, state, team)
        return team

    def submit(
        self,
        team: str,
        upload: ValidatedUpload,
        *,
        policy: SubmitPolicy = SubmitPolicy.DIRECT,
        run: str | None = None,
        run_prefix: str = "run",
    ) -> SubmitResult:
        """Store `upload` as the run `run`, or else `run_prefix`-N. It is on disk when this returns."""
        check_directory_name(run or run_prefix)
        prepared = prepare_upload(self.get_snapshot(), self.check_team(team), upload)
        with self._stage(policy) as staging:
            result = staging.add_upload(prepared, run, run_prefix)
        result.is_recorded = self._mode is AccessMode.ORGANISER
        return result

    def import_submissions(
        self, uploads: Iterable[tuple[str, ValidatedUpload]], rejections: Iterable[SubmissionRejected] = ()
    ) -> list[SubmitResult | InputError]:
        """Store each team's upload under `SubmitPolicy.IMPORT`, in order, and log `rejections`, all atomically.

        An upload that is not stored has its error in the result, and is logged as rejected.
        """
        results: list[SubmitResult | InputError] = []
        rejections = list(rejections)
        with self._stage(SubmitPolicy.IMPORT) as staging:
            for name, upload in uploads:
                team = ""
                try:
                    team = self.check_team(name)
                    teams.check_spelling(team, staging.snapshot.state.teams)
                    results.append(staging.add_upload(prepare_upload(staging.snapshot, team, upload)))
                except CompetitionConfigError:
                    raise
                except InputError as error:
                    results.append(error)
                    rejections += [
                        SubmissionRejected(
                            upload.time, team, file.track.submission_file, str(error), file.track.name, upload.phase
                        )
                        for file in upload.files
                        if team
                    ]
            for rejection in rejections:
                staging.add_rejection(rejection)
        return results

    def select_finals(
        self, team: str, phase: str, runs: Sequence[str], *, track: str | None = None, time: datetime | None = None
    ) -> None:
        """Replace a team's finals in `track`, or else in every track."""
        with self.transaction() as snapshot:
            team, time = self.check_team(team), time or datetime.now(UTC)
            track_name = snapshot.competition.get_track(track).name if track else ""
            event = FinalsSelected(time, team, snapshot.config.get_phase(phase).name, tuple(runs), "submit", track_name)
            selection = Selection(event, snapshot.state.build_arrival(time))
            if messages := resolve_selection(snapshot, evaluate_team(snapshot, team), selection)[1]:
                raise SubmissionError("; ".join(messages))
            self.record_events(event)

    @contextmanager
    def transaction(self, *, rescan: bool = False) -> Iterator[CompetitionSnapshot]:
        """Hold the locks, so that the snapshot stays current until `record_events` or `commit`.

        With `rescan`, every run directory is read again first.
        """
        with self._thread_lock:
            if rescan:
                self._repository.invalidate_directories()
            with self._lock_for_writing() as repository:
                yield repository.get_snapshot()

    def record_events(self, *events: Event) -> None:
        """Append `events` to the log. They are on disk when this returns."""
        with self._lock_for_writing() as repository:
            repository.append(events)

    def commit(self, transaction: FileTransaction, *events: Event) -> None:
        """Commit `transaction` and append `events` to the log, as one atomic change."""
        with self._lock_for_writing() as repository:
            repository.append(events, transaction)

    @contextmanager
    def _stage(self, policy: SubmitPolicy) -> Iterator[StagingArea]:
        """Yield a staging area under the locks, and then write its runs and events atomically."""
        with self._lock_for_writing() as repository:
            staging = StagingArea(repository.get_snapshot(), self.submissions_directory, policy)
            yield staging
            if self._mode is not AccessMode.ORGANISER:
                for (team, run), contents in staging.runs.items():
                    write_run(repository.submissions_directory / team / run, contents)
            elif staging.events:
                with open_transaction(repository.root) as transaction:
                    for (team, run), contents in staging.runs.items():
                        for name, content in contents.items():
                            transaction.write(repository.submissions_directory / team / run / name, content)
                    repository.append(staging.events, transaction)
                for team, run in staging.runs:
                    repository.add_run(team, run)

    @contextmanager
    def _refresh(self, *, scan_directories: bool = True) -> Iterator[CompetitionRepository]:
        with self._thread_lock:
            repository, competition = self._repository, self.competition
            if repository.is_stale(scan_directories=scan_directories):
                save = repository.records_arrivals and competition.can_score and os.access(repository.root, os.W_OK)
                with self._lock_files() if save else nullcontext():
                    repository.refresh_competition()  # A correction may have held the lock.
                    repository.refresh(save=save)
            yield repository

    @contextmanager
    def _lock_for_writing(self) -> Iterator[CompetitionRepository]:
        file_lock = self._lock_files() if self._mode is AccessMode.ORGANISER else nullcontext()
        with self._thread_lock, file_lock, self._refresh() as repository:
            yield repository

    @contextmanager
    def _lock_files(self) -> Iterator[None]:
        """Exclude other processes, and complete any transaction that a killed one left."""
        gitignore_path = self._repository.root / LOCAL_DIRECTORY / ".gitignore"
        if not gitignore_path.exists():
            write_file(gitignore_path, "*\n")
        with self._file_lock:
            complete_transaction(self._repository.root)
            yield
