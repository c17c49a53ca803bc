"""A mix that is named on the command line, with its paths resolved."""

from collections.abc import Sequence
from pathlib import Path

from scholartok_assets.corpus.mix_file import MIX, absolute, with_paths
from scholartok_assets.encoding.pretrained import find_pretrained
from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.recipe.addresses import is_url
from scholartok_assets.recipe.load import load_mix
from scholartok_assets.recipe.schema import CHATML, CURRENT, MixFile
from scholartok_assets.recipe.tokenizer_names import ONLY_TOKENIZER, short_names
from scholartok_assets.release.links import locate
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import slugs


def read_mix(path: Path) -> MixFile:
    """Its paths are relative to its file."""
    mix = load_mix(path := path.expanduser())

    def place(written: str) -> str:
        return written if is_url(written) else str(absolute(path.parent / Path(written).expanduser()))

    template = mix.chat_template if mix.chat_template in (None, CHATML) else place(mix.chat_template or "")
    tokenizers = tuple(place(one) if Path(place(one)).exists() else one for one in mix.tokenizers)
    return with_paths(mix, place).model_copy(update={"tokenizers": tokenizers, "chat_template": template})


def find_tokenizers(written: Sequence[str], home: Home) -> dict[str, TokenizerFile]:
    """By the names of their folders in the corpus."""
    if not written:
        raise InputError("Name a tokenizer with --tokenizer, such as ID/current.")
    for word in (one for one in written if one in (CURRENT, "selected") and not Path(one).exists()):
        raise InputError(f"Only a recipe has a tokenizer called {word}. Name its release, as in ID/current.")
    folder = Path(written[0]).parent
    keeps_its_name = folder.name == "tokenizers" and folder.with_name(MIX).is_file()  # a corpus's copy
    named = short_names(list(written), set()) if len(written) > 1 or keeps_its_name else {ONLY_TOKENIZER: written[0]}
    return {slug: find_pretrained(named[name], locate(named[name], home)) for name, slug in slugs(named).items()}
