"""The graph as data. Cache keys, Dagster's assets, staleness and lineage are all derived from its nodes.

A Step is a function with a version. A Node is a Step at an asset key, with the settings that it reads and its inputs
by name. An Artifact is what a Node made: a folder with a digest, which loads as a typed value.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, get_type_hints
from uuid import uuid4

from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.sources.parallel import while_sources_work
from scholartok_assets.storage.home import Home
from scholartok_assets.storage.store import Content, Store, load_result
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import Record, digest

T = TypeVar("T")
R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Run:
    """What a run was asked to do, and where. Only effects see it."""

    recipe: Recipe
    home: Home
    purpose: Literal["run", "refresh", "experiment"] = "run"
    revisions: Mapping[str, str] = field(default_factory=dict)  # in place of the recipe's pins, by source
    overrides: Mapping[str, object] = field(default_factory=dict)  # what an experiment has changed in `recipe`
    id: str = field(default_factory=lambda: str(uuid4()))  # Dagster's, where it runs in Dagster
    ends_at_release: bool = False  # whatever the recipe says of a corpus
    on_cluster: bool = False  # whether that makes the corpus, in place of this machine's cores
    stages_done: Callable[[Mapping[str, Any]], None] = lambda _: None  # is told of the corpus's, by their keys

    @property
    def store(self) -> Store:
        return Store(self.home.store)


@dataclass(frozen=True)
class Step(Generic[T]):
    """`function(folder, settings, **inputs)` fills the folder and returns a record. It sees nothing else, so its
    result is kept under a hash of those. Raise `version` when the same arguments would give another result."""

    function: Callable[..., Any]
    version: int
    load: Callable[[Path], T]

    @property
    def name(self) -> str:
        return self.function.__name__

    def apply(self, node: "Node[T]", inputs: "Artifacts", run: Run) -> Content:
        def fill(folder: Path) -> Any:
            return self.function(folder, node.settings, **node.arguments(lambda parent: inputs[parent.key].value))

        key = self.version, node.settings, node.input_names, [artifact.digest for artifact in inputs.values()]
        return run.store.keep(self.name, key, fill)


class Effect(Step[T]):
    """Where the graph meets the world: `function(run, settings, inputs)` looks at a source or writes to the home.
    It runs every time, and says where its result is."""

    def apply(self, node: "Node[T]", inputs: "Artifacts", run: Run) -> Content:
        content: Content = self.function(run, node.settings, inputs)
        return content


def step(*, version: int) -> Callable[[Callable[..., R]], Step[R]]:
    return lambda function: Step(function, version, load_result(get_type_hints(function)["return"]))


def effect(*, version: int, load: Callable[[Path], T]) -> Callable[[Callable[..., Content]], Effect[T]]:
    return lambda function: Effect(function, version, load)


@dataclass(frozen=True)
class Check:
    """A test of a node's value. `on` is another node whose value holds the answer, and is made for the purpose."""

    name: str
    description: str
    passes: Callable[[Any], bool]
    on: "Node[Any] | None" = None
    blocking: bool = True
    explain: Callable[[Any], str] | None = None  # says why it has failed

    def failure(self, value: Any) -> str | None:
        """Why it fails, as far as it can tell. None if it passes."""
        return None if self.passes(value) else self.explain(value) if self.explain else ""


@dataclass(frozen=True, eq=False)
class Node(Generic[T]):
    key: str  # such as "vocab/16384"
    step: Step[T]
    settings: Any = None
    inputs: Mapping[str, "Node[Any] | Mapping[str, Node[Any]]"] = field(default_factory=dict, repr=False)
    group: str = field(kw_only=True)
    description: str = field(kw_only=True)  # in Markdown
    source: str | None = None  # the source that it is about
    tokenizer: str | None = None  # the candidate or baseline that it is about
    observes: bool = False  # its inputs that have none, such as sources, are looked at afresh whenever it is made
    reads_lineage: bool = False  # it is also handed all that its inputs were made from, all of which must agree
    require: Callable[[T], None] | None = None  # raises if a result, though worth keeping, cannot serve
    checks: Sequence[Check] = ()

    def arguments(self, value_of: Callable[["Node[Any]"], object]) -> dict[str, object]:
        return {
            name: value_of(given) if isinstance(given, Node) else {own: value_of(one) for own, one in given.items()}
            for name, given in self.inputs.items()
        }

    @cached_property
    def parents(self) -> list["Node[Any]"]:
        groups = ([given] if isinstance(given, Node) else given.values() for given in self.inputs.values())
        return [parent for group in groups for parent in group]

    @property
    def input_names(self) -> list[object]:
        """What the step's function knows its inputs by, in order."""
        return [name if isinstance(given, Node) else [name, *given] for name, given in self.inputs.items()]

    @property
    def observed(self) -> list["Node[Any]"]:
        return [parent for parent in self.parents if self.observes and not parent.inputs]

    @cached_property
    def code_version(self) -> str:
        """It changes when an edit of the recipe, or of the step, would change what is made of the same inputs."""
        observed = [source.code_version for source in self.observed]
        return digest(self.step.name, self.step.version, self.settings, self.input_names, observed)[:12]


def with_ancestors(nodes: Iterable[Node[Any]]) -> list[Node[Any]]:
    """The nodes, each after all that it is made from."""
    found: dict[str, Node[Any]] = {}

    def visit(node: Node[Any]) -> None:
        if node.key not in found:
            for parent in node.parents:
                visit(parent)
            found[node.key] = node

    for node in nodes:
        visit(node)
    return list(found.values())


def with_observed(nodes: Iterable[Node[Any]]) -> list[Node[Any]]:
    """The nodes, each after the sources that it observes."""
    return list({one.key: one for node in nodes for one in (*node.observed, node)}.values())


@dataclass(frozen=True)
class Origin:
    """How an artifact was made, which the recipe may no longer say."""

    recipe: Recipe
    code_version: str
    inputs: Mapping[str, str]  # their digests, by key


@dataclass(frozen=True)
class Artifact(Generic[T]):
    node: Node[T]
    content: Content
    origin: Origin

    @property
    def digest(self) -> str:
        return self.content.digest

    @cached_property
    def value(self) -> T:
        return self.node.step.load(self.content.folder)


class Artifacts(dict[str, Artifact[Any]]):
    """Artifacts by key. One that is not among them is asked of `earlier`, and is never made on the quiet."""

    def __init__(self, artifacts: Iterable[Artifact[Any]] = (), earlier: Callable[[str], Artifact[Any]] | None = None):
        super().__init__((artifact.node.key, artifact) for artifact in artifacts)
        self._earlier = earlier

    def __missing__(self, key: str) -> Artifact[Any]:
        if not self._earlier:
            raise KeyError(key)
        return self._earlier(key)

    def of(self, step: Step[T]) -> dict[str, T]:
        """The step's values, by the source or tokenizer that each is about."""
        nodes = (artifact.node for artifact in self.values() if artifact.node.step is step)
        return {node.source or node.tokenizer or node.key: self[node.key].value for node in nodes}

    def one(self, step: Step[T]) -> T:
        (value,) = self.of(step).values()
        return value

    def inputs_of(self, node: Node[Any]) -> "Artifacts":
        return Artifacts(self[parent.key] for parent in node.parents)

    def lineage_of(self, nodes: Iterable[Node[Any]]) -> "Artifacts":
        """The artifacts of these nodes and of their ancestors."""
        return Artifacts(self[node.key] for node in with_ancestors(nodes))

    def available(self, node: Node[T]) -> Artifact[T] | None:
        with suppress(InputError, KeyError):
            return self[node.key]
        return None

    def require_agreement(self, nodes: Iterable[Node[Any]], subject: str) -> None:
        """These artifacts may be stale, but they may not go back to two versions of one asset."""
        walk = [self[node.key] for node in nodes]
        versions, behind = {artifact.node.key: {artifact.digest} for artifact in walk}, []
        for artifact in walk:
            for parent in (parent for parent in artifact.node.parents if parent.key in artifact.origin.inputs):
                then, shown = artifact.origin.inputs[parent.key], self.available(parent)
                if not shown or shown.digest != then:
                    behind.append((artifact.node.key, parent.key))
                elif then not in versions.get(parent.key, ()):
                    walk.append(shown)
                versions.setdefault(parent.key, set()).add(then)
        if outdated := dict.fromkeys(key for key, parent in behind if len(versions[parent]) > 1):
            raise InputError(
                f"{subject} disagree, because they go back to different versions of an asset. "
                f"Materialize {', '.join(outdated)}, and what follows."
            )


def make(node: Node[T], artifacts: Artifacts, run: Run) -> Artifact[T]:
    """The node's artifact, from exactly the inputs that `artifacts` has for it."""
    inputs = artifacts.inputs_of(node)
    handed = artifacts.lineage_of(node.parents) if node.reads_lineage else inputs
    if not node.observes:
        artifacts.require_agreement((one.node for one in handed.values()), f"The inputs of {node.key}")
    origin = Origin(run.recipe, node.code_version, {key: artifact.digest for key, artifact in inputs.items()})
    artifact = Artifact(node, node.step.apply(node, handed, run), origin)
    if node.require:
        node.require(artifact.value)
    return artifact


def make_each(nodes: Sequence[Node[Any]], artifacts: Artifacts, run: Run) -> Iterator[Node[Any]]:
    """Adds these nodes' artifacts, and gives each node once it is made.

    The nodes that are about one source come first. They wait on the network, so the sources are read side by side.
    """
    ordered, made = with_observed(nodes), deque[Node[Any]]()

    def make_those_of(source: str) -> None:
        for node in ordered:
            if node.source == source:
                artifacts[node.key] = make(node, artifacts, run)
                made.append(node)

    for _ in while_sources_work(dict.fromkeys(node.source for node in ordered if node.source), make_those_of):
        while made:
            yield made.popleft()
    for node in ordered:
        if not node.source:
            artifacts[node.key] = make(node, artifacts, run)
            yield node


def make_all(nodes: Sequence[Node[Any]], artifacts: Artifacts, run: Run) -> None:
    """After a failure, `artifacts` holds what was made before it."""
    deque(make_each(nodes, artifacts, run), maxlen=0)
