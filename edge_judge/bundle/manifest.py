"""What a bundle says about itself. docs/converting.md describes the format."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT = 1
MAX_TOKENS = 2048
INTENT_TASK, ACTION_TASK = "intent", "action"

Precision = Literal["mixed", "fp16"]
Target = Literal["rk3588", "sim"]
Pooling = Literal["cls", "mean", "max", "mean_sqrt_len", "weighted_mean", "last"]
DenseActivation = Literal["identity", "tanh", "relu"]

Length = Annotated[int, Meta(ge=8, le=MAX_TOKENS)]
Positive = Annotated[float, Meta(gt=0)]
TokenId = Annotated[int, Meta(ge=0)]
FileName = Annotated[str, Meta(pattern=r"\A\w[\w.-]*\Z")]


class Pass(Struct, frozen=True, array_like=True):
    """One run of the network. Only Laya has markers (one per option) and a question type."""

    ids: tuple[TokenId, ...]
    markers: tuple[TokenId, ...] = ()
    question_type: Annotated[int, Meta(ge=0, le=2)] = 0


class _Head(Struct, tag_field="kind", kw_only=True):
    max_length: Annotated[int, Meta(ge=8)]

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class LayaHead(_Head, tag="laya"):
    cls_id: TokenId
    sep_id: TokenId
    mask_id: TokenId
    mask_text: Annotated[str, Meta(min_length=1)]
    question_length: Annotated[int, Meta(ge=1)]
    temperatures: tuple[Positive, Positive, Positive]
    temperatures_by_options: dict[str, Positive]


class PooledHead(_Head):
    prefix_ids: tuple[TokenId, ...]
    suffix_ids: tuple[TokenId, ...]
    pooling: Annotated[tuple[Pooling, ...], Meta(min_length=1)]
    dense: tuple[DenseActivation, ...] = ()
    prompt: str = ""
    lower_case: bool = False


class EncoderHead(PooledHead, tag="encoder"):
    pass


class ClassifierHead(PooledHead, tag="classifier", kw_only=True):
    labels: Annotated[tuple[str, ...], Meta(min_length=2)]

    def label_indices(self, options: list[str]) -> list[int] | None:
        """Where each option stands among the labels, in any case; None if one is no label."""
        known = {label.casefold(): index for index, label in enumerate(self.labels)}
        known |= {label: index for index, label in enumerate(self.labels)}
        found = [known.get(option, known.get(option.casefold(), -1)) for option in options]
        return None if -1 in found else found


Head = LayaHead | EncoderHead | ClassifierHead


class Origin(Struct):
    name: str
    revision: str | None
    sha256: dict[str, str]


class Projection(Struct):
    name: str
    weights: int
    precision: Literal["int8", "fp16"]
    sensitivity: float | None = None


class Agreement(Struct):
    """How one build's answers compare with the float model's."""

    rows: int
    decisive: int
    hard: int
    changed: int
    confident_flips: int
    mean_shift: float
    max_shift: float

    @property
    def rate(self) -> float:
        return 1 - self.changed / max(self.decisive, 1)


class TradeOff(Struct):
    """One plan that the precision search tried, on its own rows."""

    int8_share: float
    saved_us_per_token: float
    mean_shift: float
    accepted: bool


class Cost(Struct):
    """The compiler's operator table, summed."""

    operators: dict[str, int]
    convolution_cycles: int
    projection_cycles: int
    attention_scores: int
    moved_kb: int
    other_kb: int
    copied_kb: int
    weights_mb: float
    scratch_mb: float


class KnownAnswer(Struct):
    given: Pass
    expected: list[float]
    tolerance: Positive


class Graph(Struct):
    file: FileName
    length: Length
    precision: Precision
    cost: Cost
    estimated_ms: tuple[float, float, float]  # on one, two and three cores
    known_answers: list[KnownAnswer]

    @property
    def memory_mb(self) -> float:
        return self.cost.weights_mb + self.cost.scratch_mb


class Task(Struct):
    """A head that `learn` fitted. It is named for intents, for actions or for one question."""

    name: Annotated[str, Meta(pattern=r"\A\w+\Z")]
    labels: Annotated[list[str | None], Meta(min_length=2)]
    thresholds: list[float]  # the least probability at which each label is given
    least_familiarity: float
    rows: int
    held_out: int
    accuracy: float  # on those held out
    finetuned: bool = False

    def __post_init__(self) -> None:
        if len(self.thresholds) != len(self.labels):
            raise ValueError("each label needs a threshold")


class StoredFile(Struct):
    size: int
    sha256: str


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    name: str
    source: Origin
    target: Target
    precision: Precision
    head: Head
    lengths: Annotated[list[Length], Meta(min_length=1)]
    projections: list[Projection] = []
    agreement: dict[str, Agreement] = {}  # by what ran the plan: "onnxruntime" or "toolkit"
    search: list[TradeOff] = []
    notes: list[str] = []
    fp16_peak: float = 0.0
    simulator_mb: float = 0.0
    toolkit: str | None = None
    graphs: list[Graph] = []
    learned: list[Task] = []
    files: dict[FileName, StoredFile] = {}

    @property
    def int8_share(self) -> float:
        total = sum(p.weights for p in self.projections)
        return sum(p.weights for p in self.projections if p.precision == "int8") / max(total, 1)
