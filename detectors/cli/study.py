"""A study: named variants of one experiment, which `-m study=NAME` trains with three seeds each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from detectors.building import bind
from detectors.cli.between import walk
from detectors.cli.config import Config, compose, is_sweep, run_hydra
from detectors.cli.overrides import config_dir, is_override, key_of, typed_values
from detectors.errors import choose, require

SEEDS = "0,1,2"
PLOTS = (  # what AP can be plotted against
    *("variant", "by_size", "by_aspect_ratio", "by_overlap", "negatives_per_positive"),
    *("parameters", "flops", "priors_per_image", "training_seconds", "latency", "peak_memory"),
)
END_KEYS = {"a": "study.a", "b": "study.b"}  # as typed, and as Hydra knows them
QUESTIONS = ("--cfg", "-c", "--info", "-i")  # Hydra's flags that print in place of running


@dataclass(frozen=True)
class Study:
    """A file in configs/study/; docs/studies.md describes it. Overrides are written as on a command line."""

    question: str
    variants: Mapping[str, str]
    plots: Sequence[str] = ("variant",)
    shared: str = ""
    on_shapes: str = ""
    paper_ap: Mapping[str, float] = field(default_factory=dict)
    baseline: str | int | None = None  # by default the first variant
    ends: Sequence[str] = ()  # the heads that study=between walks from and to

    @staticmethod
    def of(config: Config) -> "Study":
        require("study" in config, f"variant={config.get('variant')} needs a study. --help lists them.")
        given = dict(config["study"])
        where = f"study={config['choices']['study']}"
        if given.keys() >= {"a", "b"}:
            given["ends"] = [str(given.pop("a")), str(given.pop("b"))]
            given["variants"] = walk(*given["ends"])
        require(
            given.get("question") and isinstance(given.get("variants"), dict),
            f"{where} needs `question` and `variants`.",
        )
        for name, overrides in given["variants"].items():
            plain = type(name) in (str, int) and re.fullmatch(r"[\w.+-]+", str(name))
            require(
                plain, f"{where}: name the variant {name} with letters, digits and _.+- only, in quotes if need be."
            )
            words = overrides is None or (isinstance(overrides, str) and all(map(is_override, overrides.split())))
            require(words, f"{where}: write the variant {name} as one line of key=value, with no space in a value.")
        named = {
            key: {str(name): x or "" for name, x in given.get(key, {}).items()} for key in ("variants", "paper_ap")
        }
        study = bind(Study, given | named, "study")()
        for plot in study.plots:
            choose("study.plots", plot, dict.fromkeys(PLOTS))
        if study.baseline is not None:
            choose("study.baseline", str(study.baseline), study.variants)
        return study

    @property
    def varied(self) -> list[str]:
        return list(dict.fromkeys(key_of(override) for each in self.variants.values() for override in each.split()))

    def typed_among(self, overrides: Iterable[str]) -> list[str]:
        """Without those that `with_study` has added for the study's sake."""
        added = [*self.varied, *END_KEYS.values()]
        return [each for each in overrides if key_of(each) not in added and each not in self.shared.split()]

    def overrides(self, variant: str, typed: Iterable[str], on_shapes: bool) -> list[str]:
        """One for each key. The variant's own win, and then what is typed."""
        own = choose("variant", variant, self.variants)
        scenes = self.on_shapes.split() if on_shapes else []
        in_order = [*self.shared.split(), *scenes, *typed, *own.split()]
        return list({key_of(override): override for override in in_order}.values())

    def experiment(self, config: Config, typed: Sequence[str]) -> Config:
        """The config of one job's variant. It keeps only what a report needs of the study."""
        name = str(config["variant"])
        own = compose(self.overrides(name, typed, config["choices"]["data"] == "shapes"))
        record: dict[str, Any] = {"question": self.question, "plots": list(self.plots)}
        record |= {"position": list(self.variants).index(name), "paper_ap": self.paper_ap.get(name)}
        record["baseline"] = 0 if self.baseline is None else list(self.variants).index(str(self.baseline))
        if self.ends:
            a, b = self.ends
            record["question"] = f"Which parts make the difference between {a} and {b}?"
            record["changes"] = self.variants[name].split()[1:]
            own["choices"]["study"] += f"-{a}-{b}"  # so that each pair of heads has a folder of its own
        return own | {"variant": name, "study": record}


def with_study(arguments: list[str]) -> list[str]:
    """The command line that Hydra gets: a sweep over seeds and variants, on top of the first variant's overrides, so
    that a typed key may be one of its parts'. Each job then composes its own variant."""
    typed = typed_values(arguments)
    flags = [each for each in arguments if not is_override(each)]
    if typed.get("study", "null") == "null" or {"--help", "-h"} & set(flags):
        return arguments
    require("," not in typed["study"], "Run one study at a time: each has variants of its own.")
    arguments = [f"study.{each}" if each.partition("=")[0] in END_KEYS else each for each in arguments]
    ends = [each for each in arguments if key_of(each) in END_KEYS.values()]
    require(not any("," in each for each in ends), "a= and b= take one head each.")
    found: list[Study] = []
    own = [*config_dir(arguments), f"study={typed['study']}", *ends]
    run_hydra("train", lambda config: found.append(Study.of(config)), own)  # inside, where --config-dir is known
    study = found[0]
    sweep = is_sweep(arguments)
    for key in study.varied:
        require(
            key not in typed,
            f"study={typed['study']} sets {key} itself. To run a part of it, give variant= some of "
            f"{','.join(study.variants)}.",
        )
    chosen = typed["variant"].split(",") if "variant" in typed else list(study.variants)
    asking = any(flag.partition("=")[0] in QUESTIONS for flag in flags)
    require(len(chosen) == 1 or not asking, f"Each variant has its own config: add variant=, such as {chosen[0]}.")
    require(len(chosen) == 1 or sweep, "A study is a sweep: add -m, or choose one variant=.")
    for name in chosen:
        choose("variant", name, study.variants)

    # Hydra varies the last key fastest, so a study that is cut short has everything at its first seeds.
    seeds = [f"seed={typed.get('seed', SEEDS)}"] if "seed" in typed or (sweep and not asking) else []
    rest = [each for each in filter(is_override, arguments) if key_of(each) not in ("seed", "variant")]
    shown_on_shapes = asking and (typed_values(study.shared.split()) | typed).get("data", "shapes") == "shapes"
    variants = ",".join(f"'{name}'" for name in chosen)
    return [*flags, *seeds, *study.overrides(chosen[0], rest, shown_on_shapes), f"variant={variants}"]
