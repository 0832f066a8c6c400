"""The base class of detectors that combine presets."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Self

from baselines.core.detector import Detector, Row
from baselines.core.settings import Settings
from baselines.model import persistence
from baselines.model.model import Model
from baselines.model.presets import build_detector, get_detector_class, get_preset
from baselines.model.training import fit_member
from scorer.errors import UsageError
from scorer.tracks.definitions import Track

_SEED_MODULUS = 2**32


class BaseEnsemble(Detector):
    """A setting that the ensemble lacks goes to every member that has it, and `MEMBER.KEY` goes to one member."""

    members: list[str]
    """The presets to combine. A member may also be your own model, as `module:name`. The first member gets `seed`,
    the second `seed` + 1, and so on."""
    shared: dict[str, object] = field(default_factory=dict)
    """The settings that are passed on to the members. `--set KEY=VALUE` adds one for every member that has it, and
    `--set MEMBER.KEY=VALUE` for that member alone."""

    @property
    def member_names(self) -> list[str]:
        """The name of every model in `models`."""
        return self.members

    @classmethod
    def configure(cls, track: Track, settings: Settings) -> Self:
        names = cls.get_setting_names()
        ensemble = super().configure(track, {name: value for name, value in settings.items() if name in names})
        if not ensemble.members:
            raise UsageError("members is empty, expected at least one preset name")
        # A member with its own `clean` setting would override the ensemble's choice.
        ensemble.shared |= {name: value for name, value in settings.items() if name not in names or name == "clean"}
        for key in ensemble.shared:
            if not any(key in _get_setting_keys(name) for name in ensemble.member_names):
                raise UsageError(
                    f"no member of this ensemble ({', '.join(ensemble.member_names)}) has a setting {key!r}"
                )
        ensemble.build_members()  # Rejects an invalid value before any member is trained.
        return ensemble

    @classmethod
    def restore(cls, track: Track, stored: Settings) -> Self:
        """Return an unfitted ensemble without resolving its members, since a saved model must not trigger imports."""
        return super().configure(track, stored)

    @property
    def parts(self) -> Sequence[Detector]:
        return [model.detector for model in self.build_members()]

    @property
    def ignored_settings(self) -> Mapping[str, str]:
        """A key is ignored only if every member that it reaches ignores it."""
        ignored: dict[str, str] = {}
        used = set(self.get_setting_names())
        for model in self.build_members():
            reasons = dict(model.detector.ignored_settings)
            if self.clean != "none":
                reasons["clean"] = f"clean={self.clean} is applied before all members; also set clean=none"
            for key, setting in _get_setting_keys(model.name).items():
                if setting in reasons:
                    ignored[key] = reasons[setting]
                else:
                    used.add(key)
        return {key: reason for key, reason in ignored.items() if key not in used}

    def build_members(self) -> list[Model]:
        return [self._build_member(index) for index in range(len(self.member_names))]

    def _build_member(self, index: int) -> Model:
        name = self.member_names[index]
        settings = {setting: self.shared[key] for key, setting in _get_setting_keys(name).items() if key in self.shared}
        if "seed" in settings:
            # Two members of one name would otherwise be the same model.
            seed = build_detector(name, self.track, settings).seed + self.member_names[:index].count(name)
        else:
            seed = self.seed + index
        return Model(
            name, get_preset(name).kind, build_detector(name, self.track, settings | {"seed": seed % _SEED_MODULUS})
        )

    def fit_members(self, rows: Sequence[Sequence[Row]], dev: Sequence[Row]) -> None:
        """Fit each member on its item of `rows`. Fitted members are checkpointed, so a killed run resumes."""
        members = zip(self.build_members(), rows, strict=True)
        self.models = [fit_member(model, member_rows, dev, self.checkpoint_directory) for model, member_rows in members]

    def save(self, directory: Path) -> None:
        super().save(directory)
        for index, model in enumerate(self.models):
            persistence.save(model, directory / str(index))

    def load(self, directory: Path) -> None:
        super().load(directory)
        self.models = [persistence.load_member(directory / str(index)) for index in range(len(self.member_names))]


def _get_setting_keys(member: str) -> dict[str, str]:
    """Map each key that applies to `member` to its setting. Prefixed keys come last, so they take precedence."""
    names = get_detector_class(get_preset(member).kind).get_setting_names()
    prefixes = ("", f"{member}.", f"{member.replace('-', '_')}.")  # --set turns hyphens into underscores.
    return {prefix + name: name for prefix in prefixes for name in names}
