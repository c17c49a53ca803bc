"""Why a row gives no document."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from enum import ReprEnum


class Dropped(str):
    """A cause, and after a colon any role, key or type that was met, as in `unknown_role: wizard`."""

    __slots__ = ()

    def about(self, met: object) -> "Dropped":
        return Dropped(f"{self}: {str(met).encode(errors='backslashreplace').decode():.60}")


class Drop(Dropped, ReprEnum):
    BAD_ROW = "bad_row"
    NO_TEXT = "no_text"
    EMPTY_TEXT = "empty_text"
    NOT_TEXT = "not_text"
    LONE_SURROGATE = "lone_surrogate"
    LICENSE = "license_not_allowed"
    NO_PARENT = "no_parent"
    FILTERED = "filtered_by_where"
    # In sampling
    TOO_LONG = "too_long"
    EXCLUDED = "excluded_bucket"
    QUOTA_FULL = "quota_full"
    PARENT_FULL = "parent_share_full"
    DUPLICATE = "duplicate"
    NEAR_DUPLICATE = "near_duplicate"
    # Of conversations
    NOT_MESSAGES = "not_messages"
    UNKNOWN_ROLE = "unknown_role"
    NO_ASSISTANT = "no_assistant_turn"
    EMPTY_PROMPT = "empty_prompt"
    NOT_TO_LEARN = "marked_not_to_learn"
    REFUSED = "template_refuses"
    OMITTED = "template_omits"
    NO_MASK = "mask_unknown"
    LONGER_THAN_A_ROW = "longer_than_a_row"


BY_A_TEMPLATE = (Drop.REFUSED, Drop.OMITTED, Drop.NO_MASK)
# Rows that may hold text which their owner wants, and that cannot be used.
UNUSABLE = (
    *(Drop.BAD_ROW, Drop.NO_TEXT, Drop.NOT_TEXT, Drop.LONE_SURROGATE, Drop.NO_PARENT),
    *(Drop.NOT_MESSAGES, Drop.UNKNOWN_ROLE, Drop.NO_ASSISTANT, Drop.EMPTY_PROMPT, Drop.LONGER_THAN_A_ROW),
    *BY_A_TEMPLATE,
)
MOST_NAMED = 8


def cause_of(dropped: str) -> str:
    return dropped.partition(": ")[0]


def total_drops(tallies: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for tally in filter(None, tallies):
        total.update(tally)
    return dict(sorted(item for item in total.items() if item[1]))


def by_cause(drops: Mapping[str, int]) -> dict[str, int]:
    """Without what was met."""
    return total_drops({cause_of(dropped): count} for dropped, count in drops.items())


def commonest(drops: Mapping[str, int]) -> dict[str, int]:
    """What rows hold has no bound, and a message has."""
    return dict(Counter(drops).most_common(MOST_NAMED))


class ConversationError(ValueError):
    """A corpus counts such a conversation under its cause. A caller of `encode_chat` gets the message."""

    def __init__(self, cause: Dropped, message: str) -> None:
        super().__init__(cause, message)
        self.cause, self.message = cause, message

    def __str__(self) -> str:
        return self.message


_ANOTHER_TEMPLATE = "Name a template that {} with `chat_template`, such as chatml if the tokenizer has its markers."


def _advice(dropped: str) -> str | None:
    cause, _, met = dropped.partition(": ")
    is_key = bool(met) and " " not in met
    ignore = f" To train without it, set `ignore_fields: {met}`." if is_key else ""
    match cause:
        case Drop.NOT_TEXT if not met:
            return "If those rows hold conversations, name their field with `messages_field`."
        case Drop.NOT_MESSAGES if "_call" in met:
            return "Write each call as JSON, with a name and arguments."
        case Drop.NOT_MESSAGES if "Python" in met:
            return "Save those rows as JSON Lines or Parquet, which keep a list a list."
        case Drop.NOT_TEXT | Drop.NOT_MESSAGES if is_key:
            return f"What those rows have in {met} cannot be read.{ignore}"
        case Drop.NOT_MESSAGES if met == "a text":
            return "If those rows hold a question and an answer, name `prompt_field` and `response_field` instead."
        case Drop.UNKNOWN_ROLE:
            return f"Rename the role {met} to system, user, assistant or tool."
        case Drop.EMPTY_PROMPT:
            return "If their questions are in another field, name that with `prompt_field`."
        case Drop.REFUSED:
            return f"The chat template fails on some. {_ANOTHER_TEMPLATE.format('takes them')}"
        case Drop.OMITTED:
            return f"The chat template would leave out {met}. {_ANOTHER_TEMPLATE.format('writes it')}{ignore}"
        case Drop.NO_MASK:
            return f"The template hides the assistant's turns in some. {_ANOTHER_TEMPLATE.format('marks them')}"
        case Drop.LONGER_THAN_A_ROW:
            return f"They have {met}. Raise `pack`, or set `long_conversations` to truncate or to drop."
    return None


def advice_on(drops: Collection[str]) -> str:
    """Sentences to append to a count of these drops."""
    return "".join(f" {advice}" for advice in dict.fromkeys(map(_advice, drops)) if advice)
